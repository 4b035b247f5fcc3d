#pragma once

#include "core/safetensors_io.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// Under which saved weights record `apply_lora`.
inline constexpr const char* lora_surgery_name = "LoRA";

/// Puts float32 values in the place of the model's 8-bit ones among `weights`, so that a model
/// which has not been narrowed can load them.
void widen_quantized(const Module& model, StateDict& weights);

/// The `state_dict()` that `merge_lora` would leave, with its floating-point tensors in float32.
/// The parameters may be mapped from a file, whose pages are then released after use.
LazyTensors merged_state(const Module& model);

}  // namespace stretto::nn
