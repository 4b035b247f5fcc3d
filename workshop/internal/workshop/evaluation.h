#pragma once

#include <cstdint>
#include <vector>

#include "stretto/kernels/op_case.h"

// Runs a case, for the checks here and for the tests.
namespace stretto::kernels {

/// Scattered float64 values in [low, high), which float32 holds exactly. The oracle scripts make
/// the same ones, so that golden files need store no inputs.
Tensor pattern(const Shape& shape, int64_t seed, double low = -1, double high = 1);

/// Of the pattern that is the output's gradient.
inline constexpr int64_t cotangent_seed = 500;

/// The same elements, lying otherwise in memory.
using Arrange = Tensor (*)(const Tensor&);

Tensor as_given(const Tensor& x);
Tensor channels_last(const Tensor& x);
/// With the dimensions stored in reverse, an offset, and a NaN or a wild index in every gap.
Tensor scattered(const Tensor& x);

/// Integers stay as they are.
Tensor as_type(const Tensor& x, DType dtype);

/// The output, and then the gradient of each variable.
Tensors evaluate(const OpCase& op, const Tensors& values, DType dtype, Arrange arrange = as_given,
                 Device device = {});

}  // namespace stretto::kernels
