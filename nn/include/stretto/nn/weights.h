#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

struct LoadOptions {
  bool strict = true;  ///< Missing and unexpected names are errors. A wrong shape always is.
};

struct LoadReport {
  std::vector<std::string> missing{};
  std::vector<std::string> unexpected{};
};

/// `state` without the prefixes that PyTorch's wrappers put before every name, "module." and
/// "_orig_mod.", unless the module's own names have them; and then through its `adapt_weights`.
StateDict unwrapped(const StateDict& state, const Module& module);

/// Copies values, `unwrapped`, into the module, converting their types. A NaN is an error. On an
/// error nothing has changed.
LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options = {});

// The files are safetensors, which PyTorch reads and writes too. These load the tensors alone; a
// Predictor or a Trainer also repeats the surgery that a file records. A folder stands for its
// weights.safetensors, or else its model.safetensors.
LoadReport load_weights(const Module& module, const std::filesystem::path& path,
                        const LoadOptions& options = {});
LoadReport load_weights(const Module& module, std::span<const std::byte> buffer,
                        const LoadOptions& options = {});
void save_weights(const Module& module, const std::filesystem::path& path);

}  // namespace stretto::nn

#pragma GCC visibility pop
