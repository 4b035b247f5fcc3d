#include "sharding/parameter.h"

#include <algorithm>

#include "core/memory/views.h"
#include "core/rounding.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto::distributed {
namespace {

Tensor as_rows(const Tensor& x) { return x.dim() == 0 ? views::unsqueeze(x, 0) : x; }

/// Memory for `count` rows that are laid out as those of a tensor with that shape and strides.
Tensor zero_rows(Shape shape, Shape strides, int64_t count, const TensorOptions& options) {
  if (shape.empty()) return zeros({count}, options);
  shape[0] = 1;
  strides[0] = shape.numel();
  shape[0] = count;
  return views::restride(zeros({shape.numel()}, options), shape, strides);
}

}  // namespace

ShardedParameter::ShardedParameter(const Tensor& whole, int rank, int ranks)
    : shape(whole.shape()), strides(whole.strides()), storage(whole.storage()) {
  const int64_t rows = as_rows(whole).size(0);
  const int64_t each = ceil_div(rows, int64_t{ranks});
  first_row = std::min(rows, rank * each);
  row_count = std::min(each, rows - first_row);
  shard = zero_rows(shape, strides, each, options_of(whole));
  transfer(rows_of(whole), unpadded(shard));
}

Tensor ShardedParameter::unpadded(const Tensor& padded) const {
  return views::narrow(padded, 0, 0, row_count);
}

Tensor ShardedParameter::rows_of(const Tensor& whole) const {
  return views::narrow(as_rows(whole), 0, row_count > 0 ? first_row : 0, row_count);
}

Tensor ShardedParameter::whole_in(const Tensor& flat) const {
  return views::restride(flat, shape, strides);
}

Tensor ShardedParameter::padded(const Tensor& rows) const {
  const Tensor all = zero_rows(shape, strides, shard.size(0), options_of(rows));
  transfer(unpadded(as_rows(rows)), unpadded(all));
  return views::flat(all);
}

Shape ShardedParameter::narrow_strides() const {
  return shape.size() == 4 ? strides_for(shape, Layout::channels_last) : strides;
}

Tensor ShardedParameter::narrow_shard(DType dtype) const {
  Shape order = narrow_strides();
  order[0] = shard.numel() / shard.size(0);
  Tensor flat = empty({shard.numel()}, {dtype, shard.device()});
  transfer(shard, views::restride(flat, shard.shape(), order));
  return flat;
}

bool has_whole_rows(const Tensor& x) {
  return x.storage()->bytes() == x.numel() * size_of(x.dtype()) && views::is_dense(x) &&
         (x.dim() == 0 || x.size(0) == 1 || x.stride(0) * x.size(0) == x.numel());
}

}  // namespace stretto::distributed
