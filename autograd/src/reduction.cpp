#include "stretto/autograd/reduction.h"

#include <algorithm>

#include "checks.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/shaping.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::ReduceOp;

struct Reduced {
  Reduced(std::string_view op, const Tensor& x, const Dims& dims) : kept(x.shape()) {
    Shape chosen;
    for (const int64_t dim : dims.list) chosen.push_back(wrap_dim(op, dim, x.shape()));
    for (int dim = 0; dim < x.dim(); ++dim) {
      const int64_t mentions = chosen.empty() ? 1 : std::ranges::count(chosen, dim);
      require(mentions <= 1, "{}: dimension {} is listed twice in {}", op, dim, dims.list);
      if (mentions == 0) {
        dropped.push_back(kept[dim]);
        continue;
      }
      count *= kept[dim];
      kept[dim] = 1;
    }
  }

  Tensor run(ReduceOp kind, const Tensor& x, DType dtype) const {
    Tensor result = empty(kept, {.dtype = dtype, .device = x.device()});
    launch(x.device(), kernels::Reduce{kind, x, result});
    return result;
  }

  Tensor finish(const Tensor& result, bool keepdim) const {
    return keepdim ? result : reshape(result, dropped);
  }

  Shape kept;     // With size 1 in the reduced dimensions,
  Shape dropped;  // or without them.
  int64_t count = 1;
};

/// A sum on the way to a result may overflow 16 bits, though the result would not.
bool is_narrow(const Tensor& x) { return size_of(x.dtype()) == 2; }

Tensor total(std::string_view op, ReduceOp kind, const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduced reduced(op, x, dims);
  const Tensor result = reduced.run(kind, x, is_floating(x.dtype()) ? x.dtype() : DType::int64);
  const auto backward = [kind, count = reduced.count, shape = x.shape()](const Tensor& grad,
                                                                         const BackwardContext&) {
    return Gradients{views::expand(kind == ReduceOp::mean ? grad / count : grad, shape)};
  };
  return reduced.finish(record(op, {x}, result, backward), keepdim);
}

Tensor extremum(std::string_view op, ReduceOp kind, const Tensor& x, const Dims& dims,
                bool keepdim) {
  const Reduced reduced(op, x, dims);
  require(reduced.count > 0, "{}: shape {} has nothing to choose from", op, x.shape());
  const Tensor result = reduced.run(kind, x, x.dtype());
  const auto backward = [dims, input = SavedTensor(x), output = SavedTensor(result)](
                            const Tensor& grad, const BackwardContext&) {
    const Tensor chosen = input.get() == output.get();
    return Gradients{grad / sum(chosen, dims, true) * chosen};
  };
  return reduced.finish(record(op, {x}, result, backward), keepdim);
}

Tensor arg_extremum(std::string_view op, bool largest, const Tensor& x, int dim, bool keepdim) {
  const Reduced reduced(op, x, dim);
  require(reduced.count > 0, "{}: shape {} has nothing to choose from", op, x.shape());
  const Tensor result = empty(reduced.kept, {.dtype = DType::int64, .device = x.device()});
  launch(x.device(), kernels::ArgReduce{largest, wrap_dim(op, dim, x.shape()), x, result});
  return reduced.finish(result, keepdim);
}

Tensor normalize_exponentials(std::string_view op, bool log, const Tensor& x, int dim) {
  check_floating(op, x);
  dim = wrap_dim(op, dim, x.shape());
  if (x.numel() == 0) return clone(x);
  const Tensor result = empty_like(x);
  launch(x.device(), kernels::Softmax{log, dim, x, result});
  return record(op, {x}, result,
                [=, output = SavedTensor(result)](const Tensor& grad, const BackwardContext&) {
                  const Tensor grad_input = empty_like(output.get());
                  launch(grad.device(),
                         kernels::SoftmaxBackward{log, dim, output.get(), grad, grad_input});
                  return Gradients{grad_input};
                });
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  return total("sum", ReduceOp::sum, autocast_wide(x), dims, keepdim);
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  check_floating("mean", x);
  return total("mean", ReduceOp::mean, x, dims, keepdim);
}

Tensor var(const Tensor& x, const Dims& dims, bool keepdim, int64_t correction) {
  check_floating("var", x);
  if (is_narrow(x)) return to(var(to(x, DType::float32), dims, keepdim, correction), x.dtype());
  const int64_t freedom = std::max<int64_t>(Reduced("var", x, dims).count - correction, 0);
  return sum(square(x - mean(x, dims, true)), dims, keepdim) / freedom;
}

Tensor max(const Tensor& x, const Dims& dims, bool keepdim) {
  return extremum("max", ReduceOp::max, x, dims, keepdim);
}
Tensor min(const Tensor& x, const Dims& dims, bool keepdim) {
  return extremum("min", ReduceOp::min, x, dims, keepdim);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  if (!is_floating(x.dtype())) return logsumexp(to(x, DType::float32), dims, keepdim);
  if (is_narrow(x)) {
    const Tensor wide = logsumexp(to(x, DType::float32), dims, keepdim);
    return autocast_type() ? wide : to(wide, x.dtype());
  }
  const Reduced reduced("logsumexp", x, dims);
  const Tensor highest = max(x.detach(), dims, true);
  const Tensor shift = where(is_finite(highest), highest, 0);
  return reduced.finish(log(sum(exp(x - shift), dims, true)) + shift, keepdim);
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return sum(to(x, DType::boolean), dims, keepdim) > 0;
}
Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  return sum(logical_not(x), dims, keepdim) == 0;
}

Tensor argmax(const Tensor& x, int dim, bool keepdim) {
  return arg_extremum("argmax", true, x, dim, keepdim);
}
Tensor argmin(const Tensor& x, int dim, bool keepdim) {
  return arg_extremum("argmin", false, x, dim, keepdim);
}

Tensor softmax(const Tensor& x, int dim) {
  return normalize_exponentials("softmax", false, autocast_wide(x), dim);
}
Tensor log_softmax(const Tensor& x, int dim) {
  return normalize_exponentials("log_softmax", true, autocast_wide(x), dim);
}

}  // namespace stretto
