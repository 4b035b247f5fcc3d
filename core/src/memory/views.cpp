#include "core/memory/views.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/storage.h"

namespace stretto::views {

Tensor restride(const Tensor& x, const Shape& shape, const Shape& strides, int64_t shift) {
  return {x.storage(), x.dtype(), shape, strides, shape.numel() == 0 ? 0 : x.offset() + shift};
}

Tensor alias(const Tensor& x) {
  return {std::make_shared<Storage>(
              x.mutable_raw_data(), extent(x.shape(), x.strides()) * size_of(x.dtype()),
              [block = x.storage()](void*) {}, x.device(), x.storage()->backend()),
          x.dtype(), x.shape(), x.strides()};
}

void relocate(Storage& storage, const Tensor& place) {
  storage.relocate(place.mutable_raw_data(), [block = place.storage()](void*) {});
}

Tensor narrow(const Tensor& x, int dim, int64_t start, int64_t length, int64_t step) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[dim] = length;
  if (length > 1) strides[dim] *= step;
  return restride(x, shape, strides, start * x.stride(dim));
}

Tensor select(const Tensor& x, int dim, int64_t index) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape.erase(dim);
  strides.erase(dim);
  return restride(x, shape, strides, index * x.stride(dim));
}

Tensor unsqueeze(const Tensor& x, int dim) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  strides.insert(dim, dim < x.dim() ? shape[dim] * strides[dim] : 1);
  shape.insert(dim, 1);
  return restride(x, shape, strides);
}

Tensor permute(const Tensor& x, const Shape& order) {
  Shape shape;
  Shape strides;
  for (const int64_t dim : order) {
    shape.push_back(x.shape()[static_cast<int>(dim)]);
    strides.push_back(x.strides()[static_cast<int>(dim)]);
  }
  return restride(x, shape, strides);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const int added = shape.size() - x.dim();
  Shape strides;
  for (int dim = 0; dim < shape.size(); ++dim) {
    const bool kept = dim >= added && x.shape()[dim - added] == shape[dim];
    strides.push_back(kept ? x.strides()[dim - added] : 0);
  }
  return restride(x, shape, strides);
}

std::optional<Tensor> reshape(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return restride(x, shape, strides_for(shape));
  // From the last dimension on, take each new one out of a run of old ones that share one stride.
  Shape strides = shape;
  int source = x.dim();
  int64_t run_size = 1;
  int64_t run_stride = 1;
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    while (run_size % shape[dim] != 0) {
      --source;
      if (x.shape()[source] == 1) continue;
      if (run_size == 1) run_stride = x.strides()[source];
      if (x.strides()[source] != run_size * run_stride) return std::nullopt;
      run_size *= x.shape()[source];
    }
    strides[dim] = run_stride;
    run_stride *= shape[dim];
    run_size /= shape[dim];
  }
  return restride(x, shape, strides);
}

Shape broadcast(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int dim = 0; dim < shorter.size(); ++dim) {
    int64_t& size = result[dim + result.size() - shorter.size()];
    require(size == shorter[dim] || size == 1 || shorter[dim] == 1,
            "{}: shapes {} and {} do not broadcast", op, a, b);
    if (size == 1) size = shorter[dim];
  }
  return result;
}

Shape memory_order(const Shape& shape, const Shape& strides) {
  // Dimensions of size 1 and expanded ones say nothing about the order, so they keep their place.
  const auto matters = [&](int dim) { return shape[dim] > 1 && strides[dim] > 0; };
  Shape order;
  for (int dim = 0; dim < shape.size(); ++dim) order.push_back(dim);
  for (int i = 0; i < shape.size(); ++i) {
    for (int j = i + 1; j < shape.size() && matters(i); ++j) {
      const auto stride_at = [&](int place) { return strides[static_cast<int>(order[place])]; };
      if (matters(j) && stride_at(j) > stride_at(i)) std::swap(order[i], order[j]);
    }
  }
  return order;
}

Shape dense_strides(const Shape& shape, const Shape& strides) {
  const Shape order = memory_order(shape, strides);
  Shape dense = shape;
  int64_t stride = 1;
  for (int place = shape.size() - 1; place >= 0; --place) {
    const auto dim = static_cast<int>(order[place]);
    dense[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return dense;
}

bool is_dense(const Tensor& x) { return same_strides(x.shape(), x.strides(), dense_strides(x)); }

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  bool same = true;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 0) return true;
    same = same && (shape[dim] == 1 || a[dim] == b[dim]);
  }
  return same;
}

int64_t extent(const Shape& shape, const Shape& strides) {
  if (shape.numel() == 0) return 0;
  int64_t total = 1;
  for (int dim = 0; dim < shape.size(); ++dim) {
    int64_t reach = 0;
    require(strides[dim] >= 0 && !__builtin_mul_overflow(shape[dim] - 1, strides[dim], &reach) &&
                !__builtin_add_overflow(total, reach, &total),
            "strides {} are negative or too large for shape {}", strides, shape);
  }
  return total;
}

}  // namespace stretto::views
