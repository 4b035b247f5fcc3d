#include "ops/common.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Its inputs are a tensor to pass on, and the condition.
struct Assertion {
  static constexpr const char* name = "assert";
  std::string problem;

  static Attributes attributes() { return {}; }
  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    require(is_capturing() || all(x[1]).item<bool>(), "{}", problem);
    return {x[0]};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& /*context*/) {
    return {grads[0], {}};
  }
};

}  // namespace

Tensor provided_that(const Tensor& x, const Tensor& condition, std::string problem) {
  return apply_one(Assertion{std::move(problem)}, {x, condition});
}

void check_same_device(std::string_view op, const Tensor& first,
                       std::initializer_list<Tensor> others) {
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.device() == first.device(),
            "{}: the tensors are on {} and {}; move one, or its model, with to()", op,
            first.device(), other.device());
  }
}

void check_same_type_and_device(std::string_view op, const Tensor& first,
                                std::initializer_list<Tensor> others) {
  check_same_device(op, first, others);
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.dtype() == first.dtype(), "{}: the tensors are {} and {}; convert one with to()",
            op, first.dtype(), other.dtype());
  }
}

void check_floating(std::string_view op, const Tensor& x) {
  require(is_floating(x.dtype()), "{}: needs a floating-point tensor, not {}", op, x.dtype());
}

void check_boolean(std::string_view op, const Tensor& mask) {
  require(mask.dtype() == DType::boolean, "{}: needs a boolean tensor, not {}", op, mask.dtype());
}

Tensor as_indices(std::string_view op, const Tensor& index) {
  require(!is_floating(index.dtype()) && index.dtype() != DType::boolean,
          "{}: indices must be integers, not {}", op, index.dtype());
  return to(index, DType::int64);
}

Shape chosen_dims(std::string_view op, const Shape& shape, const Dims& dims) {
  // A scalar takes 0 and -1, as a vector of one element does.
  if (shape.empty() && (dims.list == Shape{0} || dims.list == Shape{-1})) return {};
  Shape listed;
  for (const int64_t dim : dims.list) listed.push_back(wrap_dim(op, dim, shape));
  Shape chosen;
  for (int dim = 0; dim < shape.size(); ++dim) {
    const int64_t mentions = listed.empty() ? 1 : std::ranges::count(listed, dim);
    require(mentions <= 1, "{}: dimension {} is listed twice in {}", op, dim, dims.list);
    if (mentions == 1) chosen.push_back(dim);
  }
  return chosen;
}

void check_images(std::string_view op, const Tensor& x) {
  check_floating(op, x);
  require(x.dim() == 4 && x.numel() > 0,
          "{}: needs images [N, C, H, W] with no size 0, not shape {}", op, x.shape());
}

void check_at_least(std::string_view op, std::string_view what, Size2d value, int64_t least) {
  constexpr int64_t most = int64_t{1} << 30;  // So that products of two cannot overflow.
  require(
      value.height >= least && value.width >= least && value.height <= most && value.width <= most,
      "{}: the {} must be from {} to {}, not {}", op, what, least, most, value);
}

bool has_custom_kernel(Device device, std::string_view kernel) {
  const kernels::Table& table = backend_for(device).kernels();
  return table.has_custom() &&
         std::ranges::any_of(table.custom_usage(), [&](const kernels::Usage& custom) {
           return custom.kernel.starts_with(kernel);
         });
}

Tensor as_tensor(const Operand& value, const Tensor& like) {
  const auto& number = value.number();
  if (!number) return to(to(value.tensor(), like.device()), like.dtype());
  if (like.dtype() == DType::int64 && std::holds_alternative<int64_t>(*number))
    return zeros({}, options_of(like)) + value;  // A double would lose its last digits.
  return full({}, std::visit([](auto held) { return static_cast<double>(held); }, *number),
              options_of(like));
}

Tensor positions(int64_t count, const Tensor& like) {
  return arange(count, {.device = like.device()});
}

Tensor at_least_float32(const Tensor& x) {
  return x.defined() && size_of(x.dtype()) == 2 ? to(x, DType::float32) : x;
}

Tensor computed_wide(std::string_view op, const Tensor& x,
                     const std::function<Tensor(const Tensor&)>& function) {
  check_floating(op, x);
  const Tensor input = autocast_wide(x);
  const Autocast off(std::nullopt);
  return as_part_of(op, [&] { return to(function(at_least_float32(input)), input.dtype()); });
}

Tensor of_empty_batch(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  Shape shape = x.shape();
  shape[0] = 1;
  return slice(function(concatenate({x, zeros(shape, options_of(x))})), 0, 0, 0);
}

Tensor as_images(const Tensor& x) { return x.defined() ? contiguous(x, Layout::channels_last) : x; }

Tensor new_images(const Shape& shape, const Tensor& x) {
  return empty(shape, options_of(x, Layout::channels_last));
}

Tensor as_matrix(const Tensor& x) {
  if (!x.defined()) return x;
  return views::restride(contiguous(x), {x.numel() / x.size(-1), x.size(-1)}, {x.size(-1), 1});
}

Tensor widened_vector(const Tensor& vector, const Tensor& x) {
  return contiguous(to(vector, promote(x.dtype(), DType::float32)));
}

}  // namespace stretto
