#pragma once

#include "stretto/core/kernels/matmul.h"

namespace stretto::cuda::cublas {

/// Makes a Matmul's output alpha * product + beta * addend.
struct Blend {
  double alpha = 1;
  double beta = 0;
  Tensor addend{};  ///< Laid out as the output is. Undefined if `beta` is 0.
};

void multiply(const kernels::Matmul& k, const Blend& blend, Stream stream);

}  // namespace stretto::cuda::cublas
