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

/// `state` without the prefixes that PyTorch's wrappers put before every name, "module." and
/// "_orig_mod.", unless the module's own names have them; and then through its `adapt_weights`.
StateDict unwrapped(const StateDict& state, const Module& module);

/// Copies values, `unwrapped`, into the module, converting their types. A NaN is an error. On an
/// error nothing has changed.
LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options = {});

// The files are safetensors, which PyTorch reads and writes too. `path` may be a model folder or a
// run directory. The module's metadata are saved and loaded with the tensors, and surgery that they
// record is applied. If that would add parameters, it is an error: apply it first.
LoadReport load_weights(Module& module, const std::filesystem::path& path,
                        const LoadOptions& options = {});
LoadReport load_weights(Module& module, std::span<const std::byte> buffer,
                        const LoadOptions& options = {});
void save_weights(const Module& module, const std::filesystem::path& path);

/// By output; empty if they are not known.
std::vector<std::string> recorded_classes(const Metadata& metadata);
bool records_surgery(const Metadata& metadata);
void record_classes(const std::vector<std::string>& names, Metadata& metadata);

/// Applies the surgery that `saved` records and the module does not. `register_surgery` sets it.
using Surgeon = void (*)(Module& module, const Metadata& saved);
void set_surgeon(Surgeon surgeon);

}  // namespace stretto::nn

#pragma GCC visibility pop
