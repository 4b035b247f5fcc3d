#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>

#include "commands/option_flags.h"
#include "stretto/tasks/export.h"

namespace stretto::recipes::commands {

/// `stretto export`, whose result goes into `output`.
inline void add_export_command(CLI::App& app, const tasks::Registry& registry,
                               std::string& output) {
  struct Arguments {
    std::string model{};
    std::string output{};
    tasks::ExportOptions options{};
  };
  const auto given = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("export", "Write a model for transformers, PEFT or llama.cpp");
  add_model_flag(*command, given->model);
  add_as_flag(*command, {"format", given->options.format, "huggingface, peft or gguf"})->required();
  command->add_option("-o,--output", given->output, "A new folder, or for gguf a file")
      ->type_name("PATH")
      ->required();
  add_as_flag(*command,
              {"gguf_type", given->options.gguf_type, "f32, f16, bf16 or q8_0; by default f16"});
  command->callback([given, &registry, &output] {
    given->options.registry = registry;
    tasks::export_model(given->model, given->output, given->options);
    output = given->output + "\n";
  });
}

}  // namespace stretto::recipes::commands
