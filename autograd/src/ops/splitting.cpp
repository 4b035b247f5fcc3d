#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {

Tensors split(const Tensor& x, int64_t size, int dim) {
  require(size > 0, "split: the size must be positive, not {}", size);
  const int64_t total = x.shape()[wrap_dim("split", dim, x.shape())];
  Tensors pieces;
  for (int64_t start = 0; start == 0 || start < total; start += size)
    pieces.push_back(slice(x, dim, start, start + size));
  return pieces;
}

Tensors split_with_sizes(const Tensor& x, const std::vector<int64_t>& sizes, int dim) {
  const int64_t total = x.shape()[wrap_dim("split_with_sizes", dim, x.shape())];
  const auto fits = [total](int64_t size) { return size >= 0 && size <= total; };
  require(std::ranges::all_of(sizes, fits) && std::reduce(sizes.begin(), sizes.end()) == total,
          "split_with_sizes: the sizes {} do not add up to dimension {} of shape {}",
          fmt::format("{}", fmt::join(sizes, ", ")), dim, x.shape());
  Tensors pieces;
  for (int64_t start = 0; const int64_t size : sizes) {
    pieces.push_back(slice(x, dim, start, start + size));
    start += size;
  }
  return pieces;
}

Tensors chunk(const Tensor& x, int64_t chunks, int dim) {
  require(chunks > 0, "chunk: the number of chunks must be positive, not {}", chunks);
  const int64_t total = x.shape()[wrap_dim("chunk", dim, x.shape())];
  return total > 0 ? split(x, ceil_div(total, chunks), dim) : tensor_split(x, chunks, dim);
}

Tensors tensor_split(const Tensor& x, int64_t sections, int dim) {
  require(sections > 0, "tensor_split: the number of sections must be positive, not {}", sections);
  const int64_t total = x.shape()[wrap_dim("tensor_split", dim, x.shape())];
  std::vector<int64_t> indices;
  for (int64_t i = 1; i < sections; ++i)
    indices.push_back(i * (total / sections) + std::min(i, total % sections));
  return tensor_split(x, indices, dim);
}

Tensors tensor_split(const Tensor& x, std::initializer_list<int64_t> indices, int dim) {
  return tensor_split(x, std::vector(indices), dim);
}

Tensors tensor_split(const Tensor& x, const std::vector<int64_t>& indices, int dim) {
  dim = wrap_dim("tensor_split", dim, x.shape());
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t stop : indices)
    pieces.push_back(slice(x, dim, std::exchange(start, stop), stop));
  pieces.push_back(slice(x, dim, start));
  return pieces;
}

Tensors unbind(const Tensor& x, int dim) {
  Tensors pieces(x.shape()[wrap_dim("unbind", dim, x.shape())]);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) pieces[i] = select(x, dim, i);
  return pieces;
}

Tensors meshgrid(const Tensors& vectors) {
  Shape shape;
  for (const Tensor& vector : vectors) {
    require(vector.dim() <= 1, "meshgrid: needs vectors, not shape {}", vector.shape());
    shape.push_back(vector.numel());
  }
  Tensors grids;
  for (int dim = 0; dim < shape.size(); ++dim) {
    Shape line{shape[dim]};
    while (line.size() < shape.size() - dim) line.push_back(1);
    grids.push_back(expand(reshape(vectors[dim], line), shape));
  }
  return grids;
}

}  // namespace stretto
