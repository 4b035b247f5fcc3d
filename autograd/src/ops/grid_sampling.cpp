#include <vector>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// For each point, one of the whole positions around it along an axis, and its weight.
struct GridTap {
  Tensor position;
  Tensor weight;
};

std::vector<GridTap> taps_around(const Tensor& point, Interpolation mode) {
  if (mode == Interpolation::nearest) return {{round(point).detach(), 1 + 0 * floor(point)}};
  const Tensor before = floor(point).detach();
  const Tensor t = point - before;
  if (mode == Interpolation::bilinear) return {{before, 1 - t}, {before + 1, t}};
  // Keys' cubic, with the parameter that PyTorch and OpenCV use.
  constexpr double a = -0.75;
  const auto near = [](const Tensor& d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  const auto far = [](const Tensor& d) { return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a; };
  return {{before - 1, far(t + 1)},
          {before, near(t)},
          {before + 1, near(1 - t)},
          {before + 2, far(2 - t)}};
}

/// Moves points that lie outside an axis of `size` pixels as the padding says.
Tensor padded_points(Tensor points, int64_t size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return points;
  const double edge = options.align_corners ? 0 : -0.5;
  const double span = static_cast<double>(size - 1) - 2 * edge;
  if (options.padding_mode == GridPadding::reflection && span > 0)
    points = edge + span - abs((points - edge) % (2 * span) - span);
  return where(points > 0, where(points < size - 1, points, size - 1), 0);
}

std::vector<GridTap> grid_taps(const Tensor& coordinates, int64_t size,
                               const GridSampleOptions& options) {
  const Tensor points = options.align_corners ? (coordinates + 1) / 2 * (size - 1)
                                              : ((coordinates + 1) * size - 1) / 2;
  if (options.mode != Interpolation::bicubic)
    return taps_around(padded_points(points, size, options), options.mode);
  std::vector<GridTap> taps = taps_around(points, options.mode);
  for (GridTap& tap : taps) tap.position = padded_points(tap.position, size, options);
  return taps;
}

Tensor sampled(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  const int64_t height = x.size(2);
  const int64_t width = x.size(3);
  // A last row of zeros stands for all that is outside.
  const Tensor pixels = pad(flatten(permute(x, {0, 2, 3, 1}), 0, 2), {0, 0, 0, 1});
  const Tensor first_rows = reshape(positions(x.size(0), x) * height, {x.size(0), 1, 1});
  const std::vector<GridTap> columns = grid_taps(select(grid, 3, 0), width, options);
  Tensor total;
  for (const GridTap& row : grid_taps(select(grid, 3, 1), height, options)) {
    const Tensor has_row = (row.position >= 0) & (row.position < height);
    const Tensor row_starts =
        (first_rows + to(where(has_row, row.position, 0), DType::int64)) * width;
    for (const GridTap& column : columns) {
      const Tensor is_inside = has_row & (column.position >= 0) & (column.position < width);
      const Tensor places =
          where(is_inside, row_starts + to(where(is_inside, column.position, 0), DType::int64),
                pixels.size(0) - 1);
      const Tensor values = unflatten(index_select(pixels, 0, flatten(places)), 0, places.shape());
      const Tensor term = values * unsqueeze(row.weight * column.weight, -1);
      total = total.defined() ? total + term : term;
    }
  }
  return permute(total, {0, 3, 1, 2});
}

}  // namespace

Tensor interpolate_cubic(const Tensor& x, int dim, int64_t size, double step, double origin) {
  const Tensor points = arange(size, {DType::float64, x.device()}) * step + origin;
  Tensor total;
  for (const auto& [position, weight] : taps_around(points, Interpolation::bicubic)) {
    const Tensor places =
        to(clamp(position, 0, static_cast<double>(x.size(dim) - 1)), DType::int64);
    const Tensor term =
        index_select(x, dim, places) * to(dim == 2 ? unsqueeze(weight, 1) : weight, x.dtype());
    total = total.defined() ? total + term : term;
  }
  return total;
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  check_floating("grid_sample", grid);
  check_same_device("grid_sample", x, {grid});
  require(x.dim() == 4 && x.size(2) * x.size(3) > 0 && grid.dim() == 4 &&
              grid.size(0) == x.size(0) && grid.size(3) == 2,
          "grid_sample: needs images [N, C, H, W] and a grid [N, P, Q, 2], not shapes {} and {}",
          x.shape(), grid.shape());
  return computed_wide("grid_sample", x, [&](const Tensor& images) {
    return sampled(images, to(grid, images.dtype()), options);
  });
}

}  // namespace stretto
