#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

namespace stretto::nn {

struct LoadOptions {
  bool strict = true;  ///< Missing and unexpected names are errors. A wrong shape always is.
};

struct LoadReport {
  std::vector<std::string> missing{};
  std::vector<std::string> unexpected{};
};

/// Copies values into the module, converting their types. On an error nothing has changed.
LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options = {});

// The files are safetensors, which PyTorch reads and writes too.
LoadReport load_weights(const Module& module, const std::filesystem::path& path,
                        const LoadOptions& options = {});
void save_weights(const Module& module, const std::filesystem::path& path);

}  // namespace stretto::nn
