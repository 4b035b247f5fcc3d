// The methods of Tensor that stand for free functions. elementwise.cpp has those of the table.

#include "stretto/autograd/ops.h"

namespace stretto {

Tensor Tensor::square() const { return stretto::square(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return stretto::pow(*this, exponent); }
Tensor Tensor::clamp(std::optional<double> low, std::optional<double> high) const {
  return stretto::clamp(*this, low, high);
}
Tensor Tensor::isnan() const { return stretto::isnan(*this); }
Tensor Tensor::isinf() const { return stretto::isinf(*this); }
Tensor Tensor::isfinite() const { return stretto::isfinite(*this); }
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return stretto::masked_fill(*this, mask, value);
}

Tensor Tensor::to(DType dtype) const { return stretto::to(*this, dtype); }
Tensor Tensor::to(Device device) const { return stretto::to(*this, device); }
Tensor Tensor::contiguous(Layout layout) const { return stretto::contiguous(*this, layout); }
Tensor Tensor::clone() const { return stretto::clone(*this); }

Tensor Tensor::reshape(const Shape& shape) const { return stretto::reshape(*this, shape); }
Tensor Tensor::view(const Shape& shape) const { return stretto::view(*this, shape); }
Tensor Tensor::flatten(int first, int last) const { return stretto::flatten(*this, first, last); }
Tensor Tensor::unflatten(int dim, const Shape& sizes) const {
  return stretto::unflatten(*this, dim, sizes);
}
Tensor Tensor::squeeze() const { return stretto::squeeze(*this); }
Tensor Tensor::squeeze(int dim) const { return stretto::squeeze(*this, dim); }
Tensor Tensor::unsqueeze(int dim) const { return stretto::unsqueeze(*this, dim); }
Tensor Tensor::permute(const Shape& order) const { return stretto::permute(*this, order); }
Tensor Tensor::transpose(int a, int b) const { return stretto::transpose(*this, a, b); }
Tensor Tensor::expand(const Shape& shape) const { return stretto::expand(*this, shape); }
Tensor Tensor::slice(int dim, int64_t start, int64_t stop, int64_t step) const {
  return stretto::slice(*this, dim, start, stop, step);
}
Tensor Tensor::narrow(int dim, int64_t start, int64_t length) const {
  return stretto::narrow(*this, dim, start, length);
}
Tensor Tensor::select(int dim, int64_t index) const { return stretto::select(*this, dim, index); }
Tensors Tensor::split(int64_t size, int dim) const { return stretto::split(*this, size, dim); }
Tensors Tensor::chunk(int64_t chunks, int dim) const { return stretto::chunk(*this, chunks, dim); }
Tensors Tensor::unbind(int dim) const { return stretto::unbind(*this, dim); }

Tensor Tensor::repeat(const Shape& counts) const { return stretto::repeat(*this, counts); }
Tensor Tensor::repeat_interleave(int64_t count, std::optional<int> dim) const {
  return stretto::repeat_interleave(*this, count, dim);
}
Tensor Tensor::flip(const Dims& dims) const { return stretto::flip(*this, dims); }
Tensor Tensor::roll(int64_t shift, std::optional<int> dim) const {
  return stretto::roll(*this, shift, dim);
}
Tensor Tensor::unfold(int dim, int64_t size, int64_t step) const {
  return stretto::unfold(*this, dim, size, step);
}
Tensor Tensor::tril(int64_t diagonal) const { return stretto::tril(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return stretto::triu(*this, diagonal); }

Tensor Tensor::gather(int dim, const Tensor& index) const {
  return stretto::gather(*this, dim, index);
}
Tensor Tensor::scatter(int dim, const Tensor& index, const Operand& source) const {
  return stretto::scatter(*this, dim, index, source);
}
Tensor Tensor::scatter_add(int dim, const Tensor& index, const Tensor& source) const {
  return stretto::scatter_add(*this, dim, index, source);
}
Tensor Tensor::index_select(int dim, const Tensor& index) const {
  return stretto::index_select(*this, dim, index);
}
Tensor Tensor::index_add(int dim, const Tensor& index, const Tensor& source) const {
  return stretto::index_add(*this, dim, index, source);
}
Tensor Tensor::nonzero() const { return stretto::nonzero(*this); }

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return stretto::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return stretto::mean(*this, dims, keepdim);
}
Tensor Tensor::prod(const Dims& dims, bool keepdim) const {
  return stretto::prod(*this, dims, keepdim);
}
Tensor Tensor::var(const Dims& dims, bool keepdim, int64_t correction) const {
  return stretto::var(*this, dims, keepdim, correction);
}
Tensor Tensor::std(const Dims& dims, bool keepdim, int64_t correction) const {
  return stretto::std(*this, dims, keepdim, correction);
}
Tensor Tensor::norm(double p, const Dims& dims, bool keepdim) const {
  return stretto::norm(*this, p, dims, keepdim);
}
Tensor Tensor::max(const Dims& dims, bool keepdim) const {
  return stretto::max(*this, dims, keepdim);
}
Tensor Tensor::min(const Dims& dims, bool keepdim) const {
  return stretto::min(*this, dims, keepdim);
}
Tensor Tensor::logsumexp(const Dims& dims, bool keepdim) const {
  return stretto::logsumexp(*this, dims, keepdim);
}
Tensor Tensor::any(const Dims& dims, bool keepdim) const {
  return stretto::any(*this, dims, keepdim);
}
Tensor Tensor::all(const Dims& dims, bool keepdim) const {
  return stretto::all(*this, dims, keepdim);
}
Tensor Tensor::argmax(std::optional<int> dim, bool keepdim) const {
  return stretto::argmax(*this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int> dim, bool keepdim) const {
  return stretto::argmin(*this, dim, keepdim);
}
Tensor Tensor::softmax(int dim) const { return stretto::softmax(*this, dim); }
Tensor Tensor::log_softmax(int dim) const { return stretto::log_softmax(*this, dim); }
Tensor Tensor::cumsum(int dim) const { return stretto::cumsum(*this, dim); }
Tensor Tensor::cumprod(int dim) const { return stretto::cumprod(*this, dim); }
Tensor Tensor::argsort(int dim, bool descending) const {
  return stretto::argsort(*this, dim, descending);
}
Ordered Tensor::sort(int dim, bool descending) const {
  return stretto::sort(*this, dim, descending);
}
Ordered Tensor::topk(int64_t k, int dim, bool largest) const {
  return stretto::topk(*this, k, dim, largest);
}
Tensor Tensor::matmul(const Tensor& other) const { return stretto::matmul(*this, other); }

}  // namespace stretto
