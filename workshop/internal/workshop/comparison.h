#pragma once

#include <string>

#include "stretto/core/tensor.h"

namespace stretto::kernels {

/// The norm of the difference over that of `expected`; infinite if the shapes differ.
double relative_error(const Tensor& actual, const Tensor& expected);

/// The element that is furthest from what was expected, or the first that is NaN and should not be.
struct WorstElement {
  WorstElement(const Tensor& actual, const Tensor& expected);

  std::string place;  ///< Such as "[2, 0, 5]".
  double actual = 0;
  double expected = 0;
  double error = 0;  ///< Over the largest magnitude among all that were expected.
};

/// The indices of an element, given its number in row-major order.
std::string place_of(int64_t element, const Shape& shape);

/// The relative error that Stretto's own kernels are held to.
double usual_tolerance(DType dtype);

}  // namespace stretto::kernels
