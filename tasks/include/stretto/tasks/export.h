#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "stretto/tasks/registry.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

enum class ExportFormat : uint8_t {
  huggingface,  ///< A folder for `transformers`, in float32.
  peft,         ///< A folder with only the LoRA adapters.
  gguf,         ///< One file for llama.cpp.
  onnx,         ///< As `Predictor::export_onnx` writes it.
};
std::vector<std::string> enum_names(ExportFormat);

/// Of the matrices in a GGUF file. q8_0 has 8 bits, and a scale for each 32 of them.
enum class GgufType : uint8_t { f32, f16, bf16, q8_0 };
std::vector<std::string> enum_names(GgufType);

struct ExportOptions {
  ExportFormat format = ExportFormat::huggingface;
  GgufType gguf_type = GgufType::f16;
  Registry registry = builtin_registry();
};

/// Writes the model at `load_path` for another program. Adapters are merged into the weights,
/// unless the format is theirs. A folder must be new or empty, and only a file of the same format
/// is replaced. But for ONNX, it needs memory for only one tensor at a time. A model that the other
/// program would compute differently is a UsageError that names the cause.
void export_model(const std::string& load_path, const std::filesystem::path& output,
                  const ExportOptions& options = {});

}  // namespace stretto::tasks

#pragma GCC visibility pop
