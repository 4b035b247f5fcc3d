#pragma once

#include <cstdint>

#include "stretto/nn/module.h"

namespace stretto::testing {

/// Scattered float64 values in [low, high), which float32 holds exactly. The oracle scripts make
/// the same ones, so that golden files need store no inputs.
Tensor pattern(const Shape& shape, int64_t seed, double low = -1, double high = 1);
Tensor float_pattern(const Shape& shape, int64_t seed, double low = -1, double high = 1);
Tensor label_pattern(const Shape& shape, int64_t seed, int64_t classes);

/// Gives every parameter a pattern of a sensible scale, as the oracle scripts do.
void fill_with_patterns(const nn::Module& module);

/// The norm of the difference over that of `expected`; infinite if the shapes differ.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace stretto::testing
