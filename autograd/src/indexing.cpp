#include "stretto/autograd/indexing.h"

#include "checks.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/shaping.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernels/indexing.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

Tensor as_indices(std::string_view op, const Tensor& index) {
  require(!is_floating(index.dtype()) && index.dtype() != DType::boolean,
          "{}: indices must be integers, not {}", op, index.dtype());
  return to(index, DType::int64);
}

Tensor indices_into(std::string_view op, const Tensor& x, int dim, const Tensor& index) {
  check_same_device(op, x, {index});
  bool fits = index.dim() == x.dim();
  for (int d = 0; fits && d < x.dim(); ++d) fits = d == dim || index.size(d) <= x.size(d);
  require(fits, "{}: indices of shape {} do not fit shape {} outside dimension {}", op,
          index.shape(), x.shape(), dim);
  return as_indices(op, index);
}

}  // namespace

Tensor gather(const Tensor& x, int dim, const Tensor& index) {
  dim = wrap_dim("gather", dim, x.shape());
  const Tensor picks = indices_into("gather", x, dim, index);
  const Tensor result = empty(index.shape(), options_of(x));
  launch(x.device(), kernels::Gather{dim, x, picks, result});
  return record("gather", {x}, result,
                [dim, shape = x.shape(), saved = SavedTensor(picks)](const Tensor& grad,
                                                                     const BackwardContext&) {
                  const Tensor whole = zeros(shape, options_of(grad));
                  launch(grad.device(), kernels::ScatterAdd{dim, grad, saved.get(), whole});
                  return Gradients{whole};
                });
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("scatter_add", dim, x.shape());
  check_same_type_and_device("scatter_add", x, {source});
  require(source.shape() == index.shape(),
          "scatter_add: the source has shape {}, and the indices {}", source.shape(),
          index.shape());
  const Tensor picks = indices_into("scatter_add", x, dim, index);
  const Tensor result = clone(x.detach());
  launch(x.device(), kernels::ScatterAdd{dim, source, picks, result});
  return record(
      "scatter_add", {x, source}, result,
      [dim, saved = SavedTensor(picks)](const Tensor& grad, const BackwardContext& context) {
        return Gradients{grad, context.needs[1] ? gather(grad, dim, saved.get()) : Tensor()};
      });
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  dim = wrap_dim("index_select", dim, x.shape());
  check_same_device("index_select", x, {index});
  require(index.dim() == 1, "index_select: the indices have shape {}, not one dimension",
          index.shape());
  if (x.dim() == 4 && !x.is_contiguous() && x.is_contiguous(Layout::channels_last)) {
    const int place = dim == 0 ? 0 : dim == 1 ? 3 : dim - 1;  // Images keep their layout.
    return permute(index_select(permute(x, {0, 2, 3, 1}), place, index), {0, 3, 1, 2});
  }
  const Tensor picks = as_indices("index_select", index);
  Shape shape = x.shape();
  shape[dim] = index.numel();
  Shape strides;
  for (int d = 0; d < x.dim(); ++d) strides.push_back(d == dim ? picks.stride(0) : 0);
  return gather(x, dim, views::restride(picks, shape, strides));
}

Tensor embedding(const Tensor& indices, const Tensor& weight, std::optional<int64_t> padding_idx) {
  check_floating("embedding", weight);
  check_same_device("embedding", weight, {indices});
  require(weight.dim() == 2, "embedding: the weight has shape {}, not [N, C]", weight.shape());
  require(!padding_idx || (*padding_idx >= 0 && *padding_idx < weight.size(0)),
          "embedding: padding_idx is {}, outside the {} rows", padding_idx.value_or(0),
          weight.size(0));
  const Tensor picks = contiguous(as_indices("embedding", indices));
  const Shape rows{picks.numel(), weight.size(1)};
  const Tensor index = views::restride(picks, rows, {1, 0});
  const Tensor result = empty(rows, options_of(weight));
  try {
    launch(weight.device(), kernels::Gather{0, weight, index, result});
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("embedding: an index is outside the {} rows ({})", weight.size(0), error.what());
  }
  const auto backward = [=, shape = weight.shape(), saved = SavedTensor(index)](
                            const Tensor& grad, const BackwardContext&) {
    const Tensor whole = zeros(shape, options_of(grad));
    launch(grad.device(), kernels::ScatterAdd{0, reshape(grad, rows), saved.get(), whole});
    if (padding_idx) fill_(select(whole, 0, *padding_idx), 0);
    return Gradients{whole};
  };
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  return record("embedding", {weight}, reshape(result, shape), backward);
}

Tensor flip(const Tensor& x, int dim) {
  const int64_t size = x.shape()[wrap_dim("flip", dim, x.shape())];
  return index_select(x, dim,
                      size - 1 - arange(size, {.dtype = DType::int64, .device = x.device()}));
}

Tensor one_hot(const Tensor& labels, int64_t classes, DType dtype) {
  require(classes > 0, "one_hot: the number of classes must be positive, not {}", classes);
  const Tensor column = unsqueeze(as_indices("one_hot", labels), -1);
  Shape shape = labels.shape();
  shape.push_back(classes);
  Tensor result = zeros(shape, {.dtype = dtype, .device = labels.device()});
  const kernels::ScatterAdd kernel{labels.dim(), to(column >= 0, dtype), maximum(column, 0),
                                   result};
  try {
    launch(labels.device(), kernel);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("one_hot: a label is outside the {} classes ({})", classes, error.what());
  }
  return result;
}

}  // namespace stretto
