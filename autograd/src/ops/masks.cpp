#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// Row-major, for a mask of `shape`.
Tensor flat_mask(std::string_view op, const Tensor& mask, const Shape& shape) {
  check_boolean(op, mask);
  return flatten(expand(mask, shape));
}

/// From 1 on for the elements where a flat mask is true, and 0 for the others.
Tensor ranks_in(const Tensor& mask) { return cumsum(mask, 0) * mask; }

Tensor places_in(const Tensor& mask) {
  const auto count = sum(mask).item<int64_t>();
  const Tensor room = zeros({count + 1}, {DType::int64, mask.device()});
  return slice(scatter(room, 0, ranks_in(mask), positions(mask.numel(), mask)), 0, 1);
}

}  // namespace

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  check_boolean("masked_fill", mask);
  return as_part_of("masked_fill", [&] { return where(mask, as_tensor(value, x), x); });
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  check_same_type_and_device("masked_scatter", x, {source});
  check_same_device("masked_scatter", x, {mask});
  const Shape shape = views::broadcast("masked_scatter", x.shape(), mask.shape());
  const Tensor ranks = ranks_in(flat_mask("masked_scatter", mask, shape));
  const Tensor values =
      as_part_of("masked_scatter: the mask takes more elements than the source has",
                 [&] { return gather(pad(flatten(source), {1, 0}), 0, ranks); });
  return where(mask, reshape(values, shape), x);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  check_same_device("masked_select", x, {mask});
  const Shape shape = views::broadcast("masked_select", x.shape(), mask.shape());
  const Tensor flat = flat_mask("masked_select", mask, shape);
  return gather(flatten(expand(x, shape)), 0,
                as_part_of("masked_select", [&] { return places_in(flat); }));
}

Tensor nonzero(const Tensor& x) {
  const Tensor places = as_part_of("nonzero", [&] { return places_in(flatten(x != false)); });
  if (x.dim() <= 1 || places.numel() == 0)
    return clone(expand(unsqueeze(places, 1), {places.numel(), x.dim()}));
  const Shape strides = strides_for(x.shape());
  Tensors columns(x.dim());
  for (int dim = 0; dim < x.dim(); ++dim)
    columns[dim] = floor_divide(places, strides[dim]) % x.size(dim);
  return stack(columns, 1);
}

}  // namespace stretto
