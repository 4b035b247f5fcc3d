#pragma once

#include "stretto/core/safetensors.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// Under which saved weights record `apply_lora`.
inline constexpr const char* lora_surgery_name = "LoRA";

/// Puts float32 values in the place of the model's 8-bit ones among `weights`, so that a model
/// which has not been narrowed can load them.
void widen_quantized(const Module& model, StateDict& weights);

}  // namespace stretto::nn
