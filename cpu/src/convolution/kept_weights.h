#pragma once

#include <functional>

#include "simd/scratch.h"
#include "stretto/core/tensor.h"

// With few pixels, packing the weights costs more than the convolution. Inference therefore keeps
// them, beside a copy of their values: a program may write to a tensor through a pointer that it
// holds, and only a comparison notices that. Those of a tensor that has gone are dropped when
// others are next kept.
namespace stretto::cpu::convolution {

/// What `pack` gave for the same weights and number of positions, or else what it gives now.
simd::Scratch kept_weights(const Tensor& weight, int64_t positions,
                           const std::function<simd::Scratch()>& pack);

void forget_kept_weights();

}  // namespace stretto::cpu::convolution
