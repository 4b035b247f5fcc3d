#pragma once

#include "stretto/core/kernels/planes.h"

// For float32.
namespace stretto::cpu::simd {

void plane_sums(const kernels::PlaneSums& k, Stream stream);
void plane_affine(const kernels::PlaneAffine& k, Stream stream);

}  // namespace stretto::cpu::simd
