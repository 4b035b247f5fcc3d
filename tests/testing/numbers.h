#pragma once

#include <cstdint>

#include "stretto/nn/module.h"
#include "workshop/comparison.h"
#include "workshop/evaluation.h"

namespace stretto::testing {

using kernels::pattern;
using kernels::relative_error;

Tensor float_pattern(const Shape& shape, int64_t seed, double low = -1, double high = 1);
Tensor label_pattern(const Shape& shape, int64_t seed, int64_t classes);

/// Gives every parameter a pattern of a sensible scale, as the oracle scripts do.
void fill_with_patterns(const nn::Module& module);
void fill_with_pattern(const std::string& name, const Tensor& parameter, int64_t seed);

}  // namespace stretto::testing
