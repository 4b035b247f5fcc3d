#include "stretto/autograd/rearranging.h"

#include <algorithm>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// `count` copies of `x`, in a new dimension at `place`.
Tensor copies_at(const Tensor& x, int place, int64_t count) {
  Shape shape = x.shape();
  shape.insert(place, count);
  const Tensor expanded = expand(unsqueeze(x, place), shape);
  return count == 1 ? clone(expanded) : contiguous(expanded);
}

/// For each element of the matrices, the diagonal that it is on.
Tensor diagonal_numbers(std::string_view op, const Tensor& x) {
  require(x.dim() >= 2, "{}: needs matrices, not shape {}", op, x.shape());
  return positions(x.size(-1), x) - unsqueeze(positions(x.size(-2), x), 1);
}

/// Where the elements of each patch are in a padded plane.
struct Patches {
  Patches(std::string_view op, Size2d plane, const PatchOptions& options, const Tensor& like)
      : padded(plane.height + 2 * options.padding.height, plane.width + 2 * options.padding.width) {
    check_at_least(op, "kernel size", options.kernel_size, 1);
    check_at_least(op, "dilation", options.dilation, 1);
    check_at_least(op, "padding", options.padding, 0);
    check_at_least(op, "stride", options.stride, 1);
    const auto along = [&](int64_t Size2d::* axis) {
      const int64_t room = padded.*axis - options.dilation.*axis * (options.kernel_size.*axis - 1);
      require(room > 0,
              "{}: images of {} with padding {} are smaller than a patch of {} with dilation {}",
              op, plane, options.padding, options.kernel_size, options.dilation);
      return unsqueeze(positions(options.kernel_size.*axis, like), 1) * options.dilation.*axis +
             positions(ceil_div(room, options.stride.*axis), like) * options.stride.*axis;
    };
    const Tensor rows = unsqueeze(unsqueeze(along(&Size2d::height), 1), 3);
    const Tensor all = rows * padded.width + unsqueeze(along(&Size2d::width), 1);
    places = flatten(flatten(all, 2), 0, 1);
  }

  Size2d padded;
  Tensor places;  // [the kernel's size, patches]
};

}  // namespace

Tensor repeat(const Tensor& x, const Shape& counts) {
  require(counts.size() >= x.dim() &&
              std::ranges::all_of(counts, [](int64_t count) { return count >= 0; }),
          "repeat: shape {} needs a count of at least 0 for each dimension, not {}", x.shape(),
          counts);
  Tensor result = x;
  while (result.dim() < counts.size()) result = unsqueeze(result, 0);
  if (std::ranges::count(counts, 1) == counts.size()) return clone(result);
  for (int dim = counts.size() - 1; dim >= 0; --dim) {
    if (counts[dim] != 1) result = flatten(copies_at(result, dim, counts[dim]), dim, dim + 1);
  }
  return result;
}

Tensor tile(const Tensor& x, const Shape& counts) {
  Shape all = counts;
  while (all.size() < x.dim()) all.insert(0, 1);
  return as_part_of("tile", [&] { return repeat(x, all); });
}

Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int> dim) {
  if (!dim) return repeat_interleave(flatten(x), count, 0);
  require(count >= 0, "repeat_interleave: the count must be at least 0, not {}", count);
  const int along = wrap_dim("repeat_interleave", *dim, x.shape());
  return flatten(copies_at(x, along + 1, count), along, along + 1);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int> dim) {
  if (!dim) return repeat_interleave(flatten(x), counts, 0);
  const int64_t size = x.shape()[wrap_dim("repeat_interleave", *dim, x.shape())];
  require(counts.dim() <= 1 && (counts.numel() == size || counts.numel() == 1),
          "repeat_interleave: counts of shape {} do not fit dimension {} of shape {}",
          counts.shape(), *dim, x.shape());
  const Tensor each =
      expand(flatten(to(as_indices("repeat_interleave", counts), x.device())), {size});
  require(all(each >= 0).item<bool>(), "repeat_interleave: a count is negative");
  const auto total = sum(each).item<int64_t>();
  // The index rises at the end of each run.
  const Tensor rises = scatter_sum(ones_like(each), 0, cumsum(each, 0), {total + 1});
  return index_select(x, *dim, cumsum(slice(rises, 0, 0, total), 0));
}

Tensor roll(const Tensor& x, int64_t shift, std::optional<int> dim) {
  if (!dim) return reshape(roll(flatten(x), shift, 0), x.shape());
  const int64_t size = x.shape()[wrap_dim("roll", *dim, x.shape())];
  const int64_t cut = size > 0 ? (size - shift % size) % size : 0;
  return concatenate({slice(x, *dim, cut), slice(x, *dim, 0, cut)}, *dim);
}

Tensor roll(const Tensor& x, const Shape& shifts, const Shape& dims) {
  require(shifts.size() == dims.size() && !dims.empty(),
          "roll: the shifts {} do not fit the dimensions {}", shifts, dims);
  Tensor result = x;
  for (int i = 0; i < dims.size(); ++i) result = roll(result, shifts[i], static_cast<int>(dims[i]));
  return result;
}

Tensor unfold(const Tensor& x, int dim, int64_t size, int64_t step) {
  dim = wrap_dim("unfold", dim, x.shape());
  require(size >= 0 && size <= x.size(dim) && step > 0,
          "unfold: dimension {} of shape {} has no windows of {} with a step of {}", dim, x.shape(),
          size, step);
  const int64_t windows = (x.size(dim) - size) / step + 1;
  const Tensor places = unsqueeze(positions(windows, x) * step, 1) + positions(size, x);
  return movedim(unflatten(index_select(x, dim, flatten(places)), dim, {windows, size}), dim + 1,
                 -1);
}

// As a number, false takes any type.
Tensor tril(const Tensor& x, int64_t diagonal) {
  return where(diagonal_numbers("tril", x) <= diagonal, x, false);
}
Tensor triu(const Tensor& x, int64_t diagonal) {
  return where(diagonal_numbers("triu", x) >= diagonal, x, false);
}

Tensor diagonal(const Tensor& x, int64_t offset, int dim1, int dim2) {
  dim1 = wrap_dim("diagonal", dim1, x.shape());
  dim2 = wrap_dim("diagonal", dim2, x.shape());
  require(dim1 != dim2, "diagonal: needs two dimensions, not {} twice", dim1);
  const Tensor matrices = movedim(movedim(x, dim1, -1), dim2 > dim1 ? dim2 - 1 : dim2, -1);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const int64_t width = x.size(dim2);
  const int64_t length = std::max<int64_t>(std::min(x.size(dim1) - row, width - column), 0);
  return index_select(flatten(matrices, -2), -1,
                      positions(length, x) * (width + 1) + (row * width + column));
}

Tensor diag(const Tensor& x, int64_t offset) {
  require(x.dim() == 1 || x.dim() == 2, "diag: needs a vector or a matrix, not shape {}",
          x.shape());
  if (x.dim() == 2) return diagonal(x, offset);
  const Tensor square = where(eye(x.size(0), {DType::boolean, x.device()}), x, false);
  const int64_t above = std::max<int64_t>(offset, 0);
  const int64_t below = std::max<int64_t>(-offset, 0);
  return pad(square, {above, below, below, above});
}

Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options) {
  return as_part_of("pad_sequence", [&] {
    int64_t longest = 0;
    for (const Tensor& sequence : sequences) longest = std::max(longest, sequence.size(0));
    Tensors padded;
    for (const Tensor& sequence : sequences) {
      Shape rest = sequence.shape();
      rest[0] = longest - rest[0];
      padded.push_back(
          concatenate({sequence, full(rest, options.padding_value, options_of(sequence))}));
    }
    return stack(padded, options.batch_first ? 0 : 1);
  });
}

Tensor pixel_shuffle(const Tensor& x, int64_t r) {
  require(x.dim() >= 3 && r > 0 && x.size(-3) % r == 0 && x.size(-3) / r % r == 0,
          "pixel_shuffle: needs [..., C r², H, W] for r = {}, not shape {}", r, x.shape());
  if (r == 1) return clone(x);
  const Tensor parts = unflatten(x, -3, {x.size(-3) / r / r, r, r});
  return flatten(flatten(movedim(movedim(parts, -3, -1), -4, -3), -2), -3, -2);
}

Tensor pixel_unshuffle(const Tensor& x, int64_t r) {
  require(x.dim() >= 3 && r > 0 && x.size(-2) % r == 0 && x.size(-1) % r == 0,
          "pixel_unshuffle: needs [..., C, H r, W r] for r = {}, not shape {}", r, x.shape());
  if (r == 1) return clone(x);
  const Tensor parts = unflatten(unflatten(x, -2, {x.size(-2) / r, r}), -1, {x.size(-1) / r, r});
  return flatten(movedim(movedim(parts, -3, -4), -1, -3), -5, -3);
}

Tensor unfold(const Tensor& x, const PatchOptions& options) {
  require(x.dim() == 4, "unfold: needs images [N, C, H, W], not shape {}", x.shape());
  const Patches patches("unfold", {x.size(2), x.size(3)}, options, x);
  const auto [rows, columns] = options.padding;
  const Tensor planes = flatten(pad(x, {columns, columns, rows, rows}), 2);
  return reshape(index_select(planes, 2, flatten(patches.places)),
                 {x.size(0), x.size(1) * patches.places.size(0), patches.places.size(1)});
}

Tensor fold(const Tensor& x, Size2d output_size, const PatchOptions& options) {
  check_at_least("fold", "output size", output_size, 1);
  const auto [padded, places] = Patches("fold", output_size, options, x);
  require(x.dim() == 3 && x.size(1) % places.size(0) == 0 && x.size(2) == places.size(1),
          "fold: images of {} need [N, C × {}, {}], not shape {}", output_size, places.size(0),
          places.size(1), x.shape());
  const Shape shape{x.size(0), x.size(1) / places.size(0), places.numel()};
  const Tensor planes = scatter_sum(reshape(x, shape), 2, expand(flatten(places), shape),
                                    {shape[0], shape[1], padded.height * padded.width});
  const Tensor images = unflatten(planes, 2, {padded.height, padded.width});
  return narrow(narrow(images, 2, options.padding.height, output_size.height), 3,
                options.padding.width, output_size.width);
}

}  // namespace stretto
