#pragma once

#include <string>
#include <vector>

#include "stretto/nn/module.h"

// How saved weights are named, and what their metadata record.
namespace stretto::nn {

/// `state` without the prefixes that PyTorch's wrappers put before every name, unless the module's
/// own names have them; and then through its `adapt_weights`.
StateDict unwrapped(const StateDict& state, const Module& module);

/// The class of each output; empty if they are not known.
std::vector<std::string> recorded_classes(const Metadata& metadata);
void record_classes(const std::vector<std::string>& names, Metadata& metadata);
bool records_surgery(const Metadata& metadata);

/// Applies the surgery that `saved` records and the module does not. `register_surgery` sets it.
using Surgeon = void (*)(Module& module, const Metadata& saved);
void set_surgeon(Surgeon surgeon);

}  // namespace stretto::nn
