#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>

#include "commands/option_flags.h"
#include "stretto/recipes/recipe.h"
#include "stretto/tasks/export.h"

namespace stretto::recipes::commands {

/// `stretto export`, whose result goes into `output`.
inline void add_export_command(CLI::App& app, const RecipeOptions& recipe, std::string& output) {
  struct Arguments {
    std::string model{};
    std::string output{};
    tasks::ExportOptions options{};
  };
  const auto given = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "export", "Write a model for ONNX runtimes, transformers, PEFT or llama.cpp");
  add_model_flag(*command, given->model);
  add_as_flag(*command, {"format", given->options.format, "onnx, huggingface, peft or gguf"})
      ->required();
  command
      ->add_option("-o,--output", given->output, "A file for onnx and gguf, and else a new folder")
      ->type_name("PATH")
      ->required();
  add_as_flag(*command,
              {"gguf_type", given->options.gguf_type, "f32, f16, bf16 or q8_0; by default f16"});
  command->callback([given, &recipe, &output] {
    given->options.registry = recipe.registry;
    // Only a run's recipe knows its data spec and its test-time augmentation.
    if (given->options.format == tasks::ExportFormat::onnx) {
      Recipe::of_model(given->model, recipe).export_onnx(given->output);
    } else {
      tasks::export_model(given->model, given->output, given->options);
    }
    output = given->output + "\n";
  });
}

}  // namespace stretto::recipes::commands
