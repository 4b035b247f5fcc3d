#pragma once

#include <span>

#include "convolution/lowering.h"

namespace stretto::cpu::convolution {

/// The matrices of a job's weights, or of their gradient, before they are placed.
Matrices weight_layout(const Job& job, const Lowering& lowering);

/// A job's weights as the products take them.
simd::Scratch packed_weights(const Job& job, const Lowering& lowering);

/// Writes the sum of `parts` to the job's `grad_weight`.
void unpack_weight_gradient(const Job& job, const Lowering& lowering,
                            std::span<const Matrices> parts);

}  // namespace stretto::cpu::convolution
