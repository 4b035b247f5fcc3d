#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Images are [N, C, H, W], channels-last without gaps, with no size 0.
namespace stretto::kernels {

struct PoolWindow {
  Size2d size{};
  Size2d stride{};
  Size2d padding{};
  Size2d dilation{};
};

struct MaxPool2d {
  static constexpr const char* name = "max_pool2d";
  PoolWindow window{};
  Tensor input{};
  Tensor output{};
  /// Like the output: where the first maximum is. As int32 that is row * width + column in the
  /// image. On a GPU it may be uint8 instead, and then counts within a window that has no dilation.
  Tensor indices{};
};

struct MaxPool2dBackward {
  static constexpr const char* name = "max_pool2d_backward";
  PoolWindow window{};
  Tensor indices{};
  Tensor grad_output{};
  Tensor grad_input{};
};

enum class Filter : uint8_t {
  average,           ///< Over `size` inputs from i * stride - padding.
  adaptive_average,  ///< Over inputs floor(i * in / out) to ceil((i + 1) * in / out).
  blur,              ///< (1, 2, 1) / 4 around i * stride, with zeros outside.
  nearest,           ///< Input floor(i * step).
  linear,            ///< Between the two inputs around i * step + origin.
};

/// How output i is made from the inputs along one axis.
struct AxisFilter {
  Filter filter{};
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  bool count_padding = true;  ///< Whether padding counts in an average's divisor.
  double step = 1;
  double origin = 0;
};

/// Average pooling, resizing and blurring are all one linear filter down the image and another
/// across it. The gradient of each is the transposed filter.
struct Resample {
  static constexpr const char* name = "resample";
  AxisFilter vertical{};
  AxisFilter horizontal{};
  bool transposed = false;  ///< If so, `input` is the gradient of the filters' output.
  Tensor input{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
