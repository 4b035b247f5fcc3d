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
  bool strict = true;  ///< Missing and unexpected names are errors. A wrong shape always is, and so
                       ///< is loading nothing.
};

struct LoadReport {
  std::vector<std::string> missing{};
  std::vector<std::string> unexpected{};
};

/// Copies values into the module, converting their types. Names lose the prefixes of PyTorch's
/// wrappers, "module." and "_orig_mod.", and pass through the module's `adapt_weights`. A NaN is an
/// error. On an error nothing has changed.
LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options = {});

// The files are safetensors, which PyTorch reads and writes too. `path` may be a model folder, an
// index of shards or a run directory. Files are mapped and copied piece by piece, so loading needs
// little memory beyond the module's own. The module's metadata are saved and loaded with the
// tensors, and surgery that they record is applied. If that would add parameters, it is an error:
// apply it first.
LoadReport load_weights(Module& module, const std::filesystem::path& path,
                        const LoadOptions& options = {});
LoadReport load_weights(Module& module, std::span<const std::byte> buffer,
                        const LoadOptions& options = {});
void save_weights(const Module& module, const std::filesystem::path& path);

}  // namespace stretto::nn

#pragma GCC visibility pop
