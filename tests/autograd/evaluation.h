#pragma once

#include <vector>

#include "autograd/cases/op_case.h"

namespace stretto::testing {

using Tensors = std::vector<Tensor>;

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

void check_agreement(const Tensors& actual, const Tensors& expected, double tolerance);

}  // namespace stretto::testing
