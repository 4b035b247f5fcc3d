#include "stretto/runtime/factories.h"

#include <numeric>
#include <vector>

#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/random.h"
#include "stretto/core/random.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"
#include "support/check.h"
#include "support/views.h"

namespace stretto {
namespace {

Tensor allocate(const Shape& shape, const Shape& strides, DType dtype, Device device) {
  Backend& backend = backend_for(device);
  return {backend.allocate(shape.numel() * size_of(dtype), backend.current_stream(device)), dtype,
          shape, strides};
}

Tensor filled(Tensor x, double value) {
  launch(x.device(), kernels::Fill{.value = value, .output = x});
  return x;
}

Tensor from_integers(const std::vector<int64_t>& values, const Shape& shape,
                     const TensorOptions& options) {
  Tensor result = empty(shape, options);
  transfer(tensor(values, shape), result);
  return result;
}

Tensor random(const char* op, kernels::RandomFill kernel, const Shape& shape,
              const TensorOptions& options) {
  require(is_floating(options.dtype), "{}: needs a floating-point type, not {}", op, options.dtype);
  Generator& generator = default_generator();
  const auto word = [](uint64_t value) { return static_cast<int64_t>(value); };
  kernel.state =
      from_integers({word(generator.seed()), word(generator.stream()), word(generator.position())},
                    {3}, {.dtype = DType::int64, .device = options.device});
  kernel.output = empty(shape, options);
  launch(options.device, kernel);
  generator.skip(ceil_div(shape.numel(), 4));
  return kernel.output;
}

}  // namespace

TensorOptions options_of(const Tensor& x, Layout layout) { return {x.dtype(), x.device(), layout}; }

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return allocate(shape, strides_for(shape, options.layout), options.dtype, options.device);
}

Tensor full(const Shape& shape, double value, const TensorOptions& options) {
  return filled(empty(shape, options), value);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1, options); }

Tensor empty_like(const Tensor& x) { return empty_like(x, x.dtype()); }

Tensor empty_like(const Tensor& x, DType dtype) {
  return allocate(x.shape(), views::dense_strides(x), dtype, x.device());
}

Tensor full_like(const Tensor& x, double value) { return filled(empty_like(x), value); }
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(int64_t count, const TensorOptions& options) {
  std::vector<int64_t> values(Shape{count}.numel());
  std::iota(values.begin(), values.end(), 0);
  return from_integers(values, {count}, options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return random("rand", {.distribution = kernels::Distribution::uniform, .a = 0, .b = 1}, shape,
                options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return random("randn", {.distribution = kernels::Distribution::normal, .a = 0, .b = 1}, shape,
                options);
}

Tensor bernoulli(const Shape& shape, double probability, double value,
                 const TensorOptions& options) {
  require(probability >= 0 && probability <= 1, "bernoulli: the probability {} is not in [0, 1]",
          probability);
  return random("bernoulli",
                {.distribution = kernels::Distribution::bernoulli, .a = probability, .b = value},
                shape, options);
}

Tensor randint(int64_t bound, const Shape& shape, const TensorOptions& options) {
  require(bound > 0, "randint: the bound must be positive, not {}", bound);
  std::vector<int64_t> values(shape.numel());
  for (int64_t& value : values) value = default_generator().below(bound);
  return from_integers(values, shape, options);
}

}  // namespace stretto
