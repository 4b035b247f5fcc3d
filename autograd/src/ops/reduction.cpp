#include "stretto/autograd/reduction.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::ReduceOp;

/// The shapes that a reduction gives.
struct Reduced {
  Reduced(std::string_view op, const Shape& input, const Dims& dims) : kept(input) {
    const Shape chosen = chosen_dims(op, input, dims);
    for (int dim = 0; dim < input.size(); ++dim) {
      if (std::ranges::count(chosen, dim) == 0) {
        dropped.push_back(kept[dim]);
        continue;
      }
      count *= kept[dim];
      kept[dim] = 1;
    }
  }

  const Shape& shape(bool keepdim) const { return keepdim ? kept : dropped; }

  /// Uninitialized, as the kernels take it.
  Tensor new_result(const TensorSpec& spec) const { return empty(kept, {spec.dtype, spec.device}); }

  Shape kept;     // With size 1 in the reduced dimensions,
  Shape dropped;  // or without them.
  int64_t count = 1;
};

Tensor with_shape(const Tensor& dense, const Shape& shape) {
  return views::restride(dense, shape, strides_for(shape));
}

struct Reduce {
  ReduceOp kind;
  Shape dims;
  bool keepdim;

  std::string_view name() const {
    return std::array{"sum", "mean", "max", "min"}[static_cast<size_t>(kind)];
  }
  Attributes attributes() { return {{"dims", dims}, {"keepdim", keepdim}}; }
  bool is_extremum() const { return kind == ReduceOp::max || kind == ReduceOp::min; }
  void autocast(Tensors& x) const {
    autocast_inputs(kind == ReduceOp::sum ? AutocastRule::widen : AutocastRule::none, x);
  }

  Specs infer(const Tensors& x) const {
    if (kind == ReduceOp::mean) check_floating(name(), x[0]);
    const Reduced reduced(name(), x[0].shape(), dims);
    require(!is_extremum() || reduced.count > 0, "{}: shape {} has nothing to choose from", name(),
            x[0].shape());
    const bool keeps_type = is_extremum() || is_floating(x[0].dtype());
    return {{reduced.shape(keepdim), keeps_type ? x[0].dtype() : DType::int64, x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor kept = Reduced(name(), x[0].shape(), dims).new_result(context.result());
    launch(kept.device(), kernels::Reduce{kind, x[0], kept});
    const Tensor result = keepdim ? kept : with_shape(kept, context.result().shape);
    if (is_extremum()) {
      context.keep_input(0);
      context.keep_output(0, result);
    }
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Shape& shape = context.input_spec(0).shape;
    const Reduced reduced(name(), shape, dims);
    const auto broadcastable = [&](const Tensor& y) {
      return keepdim || y.dim() == 0 ? y : reshape(y, reduced.kept);
    };
    const Tensor grad = broadcastable(grads[0]);
    if (!is_extremum())
      return {expand(kind == ReduceOp::mean ? grad / reduced.count : grad, shape)};
    const Tensor chosen = context.input(0) == broadcastable(context.output());
    return {grad / sum(chosen, dims, true) * chosen};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    fusible = {Fusible::Kind::reduce,
               static_cast<uint8_t>(kind),
               x[0].dtype(),
               {},
               chosen_dims(name(), x[0].shape(), dims)};
    return is_floating(x[0].dtype());
  }
};

struct ArgReduce {
  bool largest;
  int dim;
  bool keepdim;

  std::string_view name() const { return largest ? "argmax" : "argmin"; }
  Attributes attributes() const { return {{"dim", dim}, {"keepdim", keepdim}}; }

  Specs infer(const Tensors& x) const {
    const Reduced reduced(name(), x[0].shape(), dim);
    require(reduced.count > 0, "{}: shape {} has nothing to choose from", name(), x[0].shape());
    return {{reduced.shape(keepdim), DType::int64, x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor kept = Reduced(name(), x[0].shape(), dim).new_result(context.result());
    launch(kept.device(),
           kernels::ArgReduce{largest, wrap_dim(name(), dim, x[0].shape()), x[0], kept});
    return {with_shape(kept, context.result().shape)};
  }
};

struct Softmax {
  static constexpr AutocastRule autocast = AutocastRule::widen;
  bool log;
  int dim;

  std::string_view name() const { return log ? "log_softmax" : "softmax"; }
  Attributes attributes() const { return {{"dim", dim}}; }

  Specs infer(const Tensors& x) const {
    check_floating(name(), x[0]);
    return {spec_of(x[0])};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = empty_like(x[0]);
    if (result.numel() > 0) launch(result.device(), kernels::Softmax{log, dim, x[0], result});
    context.keep_output(0, result);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor& grad = grads[0];
    const Tensor y = context.output();
    return {log ? grad - exp(y) * sum(grad, dim, true) : y * (grad - sum(grad * y, dim, true))};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor y = context.output();
    const Tensor grad_input = empty_like(y);
    if (y.numel() > 0)
      launch(y.device(), kernels::SoftmaxBackward{log, dim, y, grads[0], grad_input});
    return {grad_input};
  }
};

/// A sum on the way to a result may overflow 16 bits, though the result would not.
bool is_narrow(const Tensor& x) { return size_of(x.dtype()) == 2; }

Tensor place_of_extreme(bool largest, const Tensor& x, std::optional<int> dim, bool keepdim) {
  if (dim && x.dim() > 0) return apply_one(ArgReduce{largest, *dim, keepdim}, {x});
  return reshape(apply_one(ArgReduce{largest, dim.value_or(0), false}, {flatten(x)}),
                 Reduced("argmax", x.shape(), {}).shape(keepdim));
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  return apply_one(Reduce{ReduceOp::sum, dims.list, keepdim}, {x});
}
Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  return apply_one(Reduce{ReduceOp::mean, dims.list, keepdim}, {x});
}
Tensor max(const Tensor& x, const Dims& dims, bool keepdim) {
  return apply_one(Reduce{ReduceOp::max, dims.list, keepdim}, {x});
}
Tensor min(const Tensor& x, const Dims& dims, bool keepdim) {
  return apply_one(Reduce{ReduceOp::min, dims.list, keepdim}, {x});
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduced reduced("prod", x.shape(), dims);
  const Tensor input = is_floating(x.dtype()) ? autocast_wide(x) : to(x, DType::int64);
  Tensor factors = at_least_float32(input);
  for (int moved = 0; const int64_t dim : chosen_dims("prod", x.shape(), dims))
    factors = movedim(factors, static_cast<int>(dim) - moved++, -1);
  factors = reshape(factors, {reduced.dropped.numel(), reduced.count});
  // Pair by pair, so that the gradient needs no division, which a factor of 0 would spoil.
  do {
    const int64_t half = std::max<int64_t>(ceil_div(factors.size(1), 2), 1);
    factors = pad(factors, {0, 2 * half - factors.size(1)}, {.value = 1});
    factors = slice(factors, 1, 0, half) * slice(factors, 1, half);
  } while (factors.size(1) > 1);
  return to(reshape(factors, reduced.shape(keepdim)), input.dtype());
}

Tensor std(const Tensor& x, const Dims& dims, bool keepdim, int64_t correction) {
  return as_part_of("std", [&] {
    return to(root_of(var(at_least_float32(x), dims, keepdim, correction), 2), x.dtype());
  });
}

Tensor var(const Tensor& x, const Dims& dims, bool keepdim, int64_t correction) {
  check_floating("var", x);
  if (is_narrow(x)) return to(var(to(x, DType::float32), dims, keepdim, correction), x.dtype());
  const int64_t freedom = std::max<int64_t>(Reduced("var", x.shape(), dims).count - correction, 0);
  return sum(square(x - mean(x, dims, true)), dims, keepdim) / freedom;
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  if (!is_floating(x.dtype())) return logsumexp(to(x, DType::float32), dims, keepdim);
  if (is_narrow(x)) {
    const Tensor wide = logsumexp(to(x, DType::float32), dims, keepdim);
    return autocast_type() ? wide : to(wide, x.dtype());
  }
  const Reduced reduced("logsumexp", x.shape(), dims);
  if (reduced.count == 0) return log(sum(x, dims, keepdim));
  const Tensor highest = max(x.detach(), dims, true);
  const Tensor shift = where(isfinite(highest), highest, 0);
  return reshape(log(sum(exp(x - shift), dims, true)) + shift, reduced.shape(keepdim));
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return sum(to(x, DType::boolean), chosen_dims("any", x.shape(), dims), keepdim) > 0;
}
Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  return sum(logical_not(x), chosen_dims("all", x.shape(), dims), keepdim) == 0;
}

Tensor argmax(const Tensor& x, std::optional<int> dim, bool keepdim) {
  return place_of_extreme(true, x, dim, keepdim);
}
Tensor argmin(const Tensor& x, std::optional<int> dim, bool keepdim) {
  return place_of_extreme(false, x, dim, keepdim);
}

Tensor softmax(const Tensor& x, int dim) {
  return apply_one(Softmax{false, wrap_dim("softmax", dim, x.shape())}, {x});
}
Tensor log_softmax(const Tensor& x, int dim) {
  return apply_one(Softmax{true, wrap_dim("log_softmax", dim, x.shape())}, {x});
}

}  // namespace stretto
