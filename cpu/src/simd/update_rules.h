#pragma once

#include <cstdint>

#include "stretto/core/kernels/optimizer.h"

namespace stretto::cpu::simd {

/// OptimizerStep's flat buffers. Moments that no rule needs are null.
template <class T>
struct UpdatedNumbers {
  T* weights;
  const T* gradients;
  T* first;
  T* second;
  T* third;
};

// Elements [begin, end), which all belong to the parameter of `update`.
void update_weights(const kernels::ParameterUpdate& update, int64_t step,
                    const UpdatedNumbers<float>& numbers, int64_t begin, int64_t end);
void update_weights(const kernels::ParameterUpdate& update, int64_t step,
                    const UpdatedNumbers<double>& numbers, int64_t begin, int64_t end);

}  // namespace stretto::cpu::simd
