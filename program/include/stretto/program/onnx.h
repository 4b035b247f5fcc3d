#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/safetensors.h"

#pragma GCC visibility push(default)

namespace stretto {

struct OnnxOptions {
  /// By default "input" and "output"; or for several, "input_0" and so on.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  /// For each input, the names of the dimensions that may have any size. Those of one name have one
  /// size. By default the batch is dynamic, as a Program's is.
  std::optional<std::vector<std::map<int, std::string>>> dynamic_axes{};
  std::map<std::string, std::string> metadata{};
  /// The names of the tensors that the function captures, such as a module's `state_dict()`.
  StateDict weights{};
  /// Whether the weights go into a second file, with ".data" added to the name. By default they do
  /// only if one file could not hold them.
  std::optional<bool> external_data{};
};

/// Traces `function`, as `trace` does, and writes it as an ONNX model of operator set 18.
///
///     model->eval();
///     export_onnx([&](const Tensor& x) { return (*model)(x); }, images, "model.onnx");
///
/// Tensors of 16 bits become float32. An operation that has neither an ONNX form nor a
/// decomposition is a UsageError that names it, and so is work that changes with a dynamic size.
void export_onnx(const std::function<Tensors(const Tensors&)>& function, const Tensors& examples,
                 const std::filesystem::path& path, const OnnxOptions& options = {});
void export_onnx(const std::function<Tensor(const Tensors&)>& function, const Tensors& examples,
                 const std::filesystem::path& path, const OnnxOptions& options = {});
void export_onnx(const std::function<Tensor(const Tensor&)>& function, const Tensor& example,
                 const std::filesystem::path& path, const OnnxOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
