#include "stretto/autograd/indexing.h"

#include <functional>
#include <string>

#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/indexing.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

void check_indices(std::string_view op, const Shape& shape, int dim, const Tensor& index) {
  bool fits = index.dim() == shape.size();
  for (int d = 0; fits && d < shape.size(); ++d) fits = d == dim || index.size(d) <= shape[d];
  require(fits, "{}: indices of shape {} do not fit shape {} outside dimension {}", op,
          index.shape(), shape, dim);
}

/// Runs `work`, and puts `problem` before the message of a kernel that finds a bad index.
template <class Work>
void explaining_indices(const Work& work, const std::function<std::string()>& problem) {
  try {
    work();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{} ({})", problem(), error.what());
  }
}

/// Its inputs are the values and the int64 indices.
struct Gather {
  static constexpr const char* name = "gather";
  int dim;

  Attributes attributes() const { return {{"dim", dim}}; }

  Specs infer(const Tensors& x) const {
    check_same_device(name, x[0], {x[1]});
    check_indices(name, x[0].shape(), dim, x[1]);
    return {spec_of(x[0], x[1].shape())};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = context.new_result();
    launch(result.device(), kernels::Gather{dim, x[0], x[1], result});
    context.keep_input(1);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    return {scatter_sum(grads[0], dim, context.input(1), context.input_spec(0).shape), {}};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor total = context.gradient_so_far(0);
    if (!total.defined()) return gradient(grads, context);
    launch(total.device(), kernels::ScatterAdd{dim, grads[0], context.input(1), total});
    return Gradients(2);
  }
};

/// Its inputs are the values, the int64 indices and the source, which has their shape.
struct Scatter {
  static constexpr const char* name = "scatter";
  int dim;

  Attributes attributes() const { return {{"dim", dim}}; }

  Specs infer(const Tensors& x) const {
    check_same_device(name, x[0], {x[1]});
    check_same_type_and_device(name, x[0], {x[2]});
    check_indices(name, x[0].shape(), dim, x[1]);
    return {spec_of(x[0])};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = clone(x[0]);
    launch(result.device(), kernels::Scatter{dim, x[2], x[1], result});
    context.keep_input(1);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor index = context.input(1);
    return {context.needs[0] ? scatter(grads[0], dim, index, 0) : Tensor(),
            {},
            context.needs[2] ? gather(grads[0], dim, index) : Tensor()};
  }
};

/// Its inputs are the source, the int64 indices, and what to add to, which by default is zeros.
struct ScatterAdd {
  static constexpr const char* name = "scatter_add";
  int dim;
  Shape shape;

  Attributes attributes() { return {{"dim", dim}, {"shape", shape}}; }

  Specs infer(const Tensors& x) const {
    check_same_device(name, x[0], {x[1]});
    if (x[2].defined()) check_same_type_and_device(name, x[2], {x[0]});
    require(x[0].shape() == x[1].shape(),
            "scatter_add: the source has shape {}, and the indices {}", x[0].shape(), x[1].shape());
    check_indices(name, shape, dim, x[1]);
    return {spec_of(x[0], shape)};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = x[2].defined() ? clone(x[2]) : zeros(shape, options_of(x[0]));
    launch(result.device(), kernels::ScatterAdd{dim, x[0], x[1], result});
    if (context.needs_grad(0)) context.keep_input(1);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    return {context.needs[0] ? gather(grads[0], dim, context.input(1)) : Tensor(), {}, grads[0]};
  }
};

/// Its inputs are the weight and the int64 indices.
struct Embedding {
  static constexpr const char* name = "embedding";
  std::optional<int64_t> padding_idx;

  Attributes attributes() {
    return padding_idx ? Attributes{{"padding_idx", *padding_idx}} : Attributes();
  }

  Specs infer(const Tensors& x) const {
    const Tensor& weight = x[0];
    check_same_device(name, weight, {x[1]});
    require(weight.dim() == 2, "embedding: the weight has shape {}, not [N, C]", weight.shape());
    require(!padding_idx || (*padding_idx >= 0 && *padding_idx < weight.size(0)),
            "embedding: padding_idx is {}, outside the {} rows", padding_idx.value_or(0),
            weight.size(0));
    Shape shape = x[1].shape();
    shape.push_back(weight.size(1));
    return {spec_of(weight, shape)};
  }

  /// [indices, C], with each index repeated along its row.
  static Tensor by_row(const Tensor& indices, int64_t width) {
    return views::restride(contiguous(indices), {indices.numel(), width}, {1, 0});
  }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    const Tensor index = by_row(x[1], x[0].size(1));
    const Tensor rows = empty(index.shape(), options_of(x[0]));
    explaining_indices(
        [&] { launch(rows.device(), kernels::Gather{0, x[0], index, rows}); },
        [&] { return fmt::format("embedding: an index is outside the {} rows", x[0].size(0)); });
    context.keep_input(1);
    return {reshape(rows, context.result().shape)};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Shape& shape = context.input_spec(0).shape;
    const Tensor column = reshape(context.input(1), {context.input_spec(1).shape.numel(), 1});
    Tensor rows = reshape(grads[0], {column.size(0), shape[1]});
    if (padding_idx) rows = where(column == *padding_idx, 0, rows);
    return {scatter_sum(rows, 0, expand(column, rows.shape()), shape), {}};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Shape& shape = context.input_spec(0).shape;
    const Tensor index = by_row(context.input(1), shape[1]);
    const Tensor rows = reshape(grads[0], index.shape());
    // On a GPU the place may be float32 for 16-bit rows, and copies to leaves are batched anyway.
    const Tensor place = rows.device().is_cpu() && rows.dtype() == DType::float32
                             ? context.take_gradient_place(0)
                             : Tensor();
    const Tensor whole = place.defined() ? place : empty(shape, options_of(rows));
    fill_(whole, 0);
    launch(whole.device(), kernels::ScatterAdd{0, rows, index, whole});
    if (padding_idx) fill_(views::select(whole, 0, *padding_idx), 0);
    return {place.defined() ? Tensor() : whole, {}};
  }
};

/// A one-dimensional `index`, repeated along all dimensions of `shape` but `dim`.
Tensor along_lines(std::string_view op, const Tensor& index, int dim, Shape shape) {
  require(index.dim() == 1, "{}: the indices have shape {}, not one dimension", op, index.shape());
  Shape line;
  for (int d = 0; d < shape.size(); ++d) line.push_back(d == dim ? index.numel() : 1);
  shape[dim] = index.numel();
  return expand(reshape(as_indices(op, index), line), shape);
}

}  // namespace

Tensor gather(const Tensor& x, int dim, const Tensor& index) {
  return apply_one(Gather{wrap_dim("gather", dim, x.shape())}, {x, as_indices("gather", index)});
}

Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Operand& source) {
  Tensor values = source.number() ? expand(as_tensor(source, x), index.shape()) : source.tensor();
  for (int d = 0; values.dim() == index.dim() && d < index.dim(); ++d) {
    if (values.size(d) > index.size(d)) values = slice(values, d, 0, index.size(d));
  }
  require(values.shape() == index.shape(), "scatter: the source has shape {}, and the indices {}",
          source.number() ? Shape() : source.tensor().shape(), index.shape());
  return apply_one(Scatter{wrap_dim("scatter", dim, x.shape())},
                   {x, as_indices("scatter", index), values});
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  return apply_one(ScatterAdd{wrap_dim("scatter_add", dim, x.shape()), x.shape()},
                   {source, as_indices("scatter_add", index), x});
}

Tensor scatter_sum(const Tensor& source, int dim, const Tensor& index, const Shape& shape) {
  return apply_one(ScatterAdd{dim, shape}, {source, index, {}});
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  dim = wrap_dim("index_select", dim, x.shape());
  check_same_device("index_select", x, {index});
  if (x.dim() == 4 && !Deferral::is_deferred(x) && !x.is_contiguous() &&
      x.is_contiguous(Layout::channels_last)) {
    const int place = dim == 0 ? 0 : dim == 1 ? 3 : dim - 1;  // Images keep their layout.
    return permute(index_select(permute(x, {0, 2, 3, 1}), place, index), {0, 3, 1, 2});
  }
  const Tensor lines = along_lines("index_select", index, dim, x.shape());
  return as_part_of("index_select", [&] { return gather(x, dim, lines); });
}

Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("index_add", dim, x.shape());
  const Tensor lines = along_lines("index_add", index, dim, x.shape());
  require(source.shape() == lines.shape(),
          "index_add: {} indices into dimension {} of shape {} need a source of shape {}, not {}",
          index.numel(), dim, x.shape(), lines.shape(), source.shape());
  return as_part_of("index_add", [&] { return scatter_add(x, dim, lines, source); });
}

Tensor embedding(const Tensor& indices, const Tensor& weight, std::optional<int64_t> padding_idx) {
  return apply_one(Embedding{padding_idx}, {weight, as_indices("embedding", indices)});
}

Tensor flip(const Tensor& x, const Dims& dims) {
  Tensor result = x;
  for (const int64_t chosen : chosen_dims("flip", x.shape(), dims)) {
    const auto dim = static_cast<int>(chosen);
    result = index_select(result, dim, x.size(dim) - 1 - positions(x.size(dim), x));
  }
  return result;
}

Tensor one_hot(const Tensor& labels, int64_t classes, DType dtype) {
  require(classes > 0, "one_hot: the number of classes must be positive, not {}", classes);
  const Tensor column = unsqueeze(as_indices("one_hot", labels), -1);
  Shape shape = labels.shape();
  shape.push_back(classes);
  Tensor result;
  explaining_indices(
      [&] {
        result = scatter_sum(to(column >= 0, dtype), labels.dim(), maximum(column, 0), shape);
      },
      [&] { return fmt::format("one_hot: a label is outside the {} classes", classes); });
  return result;
}

}  // namespace stretto
