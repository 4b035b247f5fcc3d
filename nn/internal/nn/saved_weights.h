#pragma once

#include <string>
#include <vector>

#include "stretto/nn/weights.h"

// How saved weights are named, and what their metadata record.
namespace stretto::nn {

/// `state` without the prefixes that PyTorch's wrappers put before every name, unless the module's
/// own names have them; and then through its `adapt_weights`.
StateDict unwrapped(const StateDict& state, const Module& module);

// The two halves of `load_state_dict`. The first changes nothing, and returns what to copy.
StateDict checked_state(const Module& module, const StateDict& state, const LoadOptions& options,
                        LoadReport& report);
void copy_state(const Module& module, const StateDict& given);
/// Little of a mapped `source` is in memory at a time.
void copy_in_pieces(const Tensor& destination, const Tensor& source);

/// The class of each output; empty if they are not known.
std::vector<std::string> recorded_classes(const Metadata& metadata);
void record_classes(const std::vector<std::string>& names, Metadata& metadata);
bool records_surgery(const Metadata& metadata);

/// Applies the surgery that `saved` records and the module does not. `register_surgery` sets it.
using Surgeon = void (*)(Module& module, const Metadata& saved);
void set_surgeon(Surgeon surgeon);

}  // namespace stretto::nn
