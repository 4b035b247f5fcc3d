#pragma once

#include <functional>

#include "convolution/job.h"

// With few pixels, packing the weights costs more than the convolution. Inference therefore keeps
// them, beside a copy of their values: a program may write to a tensor through a pointer that it
// holds, and only a comparison notices that.
namespace stretto::cpu::convolution {

/// What `pack` gave for the same weights and stride, or else what it gives now.
simd::Scratch kept_weights(const Job& job, const std::function<simd::Scratch()>& pack);

void forget_kept_weights();

}  // namespace stretto::cpu::convolution
