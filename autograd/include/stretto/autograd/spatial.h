#pragma once

#include <cstdint>
#include <optional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Pooling, resizing and blurring of images [N, C, H, W].
namespace stretto {

struct MaxPoolOptions {
  Size2d kernel_size = 2;
  std::optional<Size2d> stride{};  ///< The kernel size, by default.
  Size2d padding = 0;
  Size2d dilation = 1;
  bool ceil_mode = false;
};

Tensor max_pool2d(const Tensor& x, const MaxPoolOptions& options);

struct AvgPoolOptions {
  Size2d kernel_size = 2;
  std::optional<Size2d> stride{};  ///< The kernel size, by default.
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

Tensor avg_pool2d(const Tensor& x, const AvgPoolOptions& options);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size);

/// For x [N, C, L].
struct Pool1dOptions {
  int64_t kernel_size = 2;
  std::optional<int64_t> stride{};  ///< The kernel size, by default.
  int64_t padding = 0;
  int64_t dilation = 1;  ///< For maxima alone.
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< For averages alone.
};

Tensor max_pool1d(const Tensor& x, const Pool1dOptions& options);
Tensor avg_pool1d(const Tensor& x, const Pool1dOptions& options);
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size);

enum class Interpolation : uint8_t { nearest, bilinear, bicubic };

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  std::optional<Size2d> size{};
  std::optional<double> scale_factor{};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
};

Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

/// What lies outside an image.
enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::bilinear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

/// [N, C, P, Q]: the images at the points of `grid` [N, P, Q, 2]. A point is (x, y), from (-1, -1)
/// at the top left to (1, 1) at the bottom right.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// Filters each channel with the outer product of (1, 2, 1) / 4, padding with zeros.
Tensor blur2d(const Tensor& x, Size2d stride = 1);

}  // namespace stretto

#pragma GCC visibility pop
