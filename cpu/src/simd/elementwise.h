#pragma once

#include "simd/runs.h"
#include "stretto/core/kernels/elementwise.h"

// The loops of the elementwise kernels, for the processor's instruction set.
namespace stretto::cpu::simd {

RunLoop<float, float> loop_for(kernels::UnaryOp op);
/// Null for a function of integers.
RunLoop<float, float, float> loop_for(kernels::BinaryOp op);

// In these two, a boolean is the float 0 or 1.
RunLoop<float, float, float> loop_for(kernels::CompareOp op);
/// Of the two alternatives, and then the condition.
RunLoop<float, float, float, float> choice_loop();

}  // namespace stretto::cpu::simd
