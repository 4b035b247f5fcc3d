#include "stretto/runtime/factories.h"

#include <numeric>
#include <span>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/views.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/ordering.h"
#include "stretto/core/kernels/random.h"
#include "stretto/core/random.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

Tensor allocate(const Shape& shape, const Shape& strides, DType dtype, Device device) {
  Backend& backend = backend_for(device);
  return {backend.allocate(shape.numel() * size_of(dtype), backend.current_stream(device)), dtype,
          shape, strides};
}

using Values = std::span<const double>;

/// `make(shape, values)`; or while tracing, a placeholder for that.
template <class Options, class Make>
Tensor made_or_traced(const char* name, const Shape& shape, std::initializer_list<double> values,
                      const Options& options, const Make& make) {
  const Undeferred has_no_inputs;
  if (active_trace == nullptr) return make(shape, Values(values.begin(), values.size()));
  return active_trace->record({name, shape, options.dtype, options.device, values, make});
}

bool lacks_strides(const Tensor& x) { return active_trace != nullptr || Deferral::is_deferred(x); }

Tensor filled(Tensor x, double value) {
  const Undeferred has_no_inputs;
  launch(x.device(), kernels::Fill{.value = value, .output = x});
  return x;
}

/// `fill` gets the elements in row-major order.
Tensor integers(const Shape& shape, const IntegerOptions& options,
                const std::function<void(std::span<int64_t>)>& fill) {
  Tensor values = uploaded(options.device, DType::int64, shape, [fill](const Tensor& host) {
    fill({host.mutable_data<int64_t>(), static_cast<size_t>(host.numel())});
  });
  if (options.dtype == DType::int64 && options.layout == Layout::contiguous) return values;
  Tensor result = empty(shape, {options.dtype, options.device, options.layout});
  transfer(values, result);
  return result;
}

Tensor draw(kernels::RandomFill kernel, const Shape& shape, const TensorOptions& options) {
  kernel.output = empty(shape, options);
  kernel.state = take_random_state(ceil_div(shape.numel(), 4), options.device);
  launch(options.device, kernel);
  return kernel.output;
}

Tensor permutation(int64_t count, Device device) {
  // Sorts keys of 64 random bits, which are as good as distinct.
  const Tensor words =
      draw({.distribution = kernels::Distribution::bits}, {count, 2}, {DType::int32, device});
  const Tensor keys(words.storage(), DType::int64, {1, count}, {count, 1});
  const Tensor order = empty({1, count}, {DType::int64, device});
  if (count > 0) launch(device, kernels::ArgSort{.input = keys, .indices = order});
  return views::select(order, 0, 0);
}

Tensor random(const char* op, const kernels::RandomFill& kernel, const Shape& shape,
              const TensorOptions& options) {
  require(is_floating(options.dtype), "{}: needs a floating-point type, not {}", op, options.dtype);
  return made_or_traced(
      op, shape, {kernel.a, kernel.b}, options,
      [distribution = kernel.distribution, options](const Shape& sizes, Values values) {
        return draw({distribution, values[0], values[1]}, sizes, options);
      });
}

}  // namespace

Tensor take_random_state(int64_t draws, Device device) {
  return integers({3}, {DType::int64, device}, [draws](std::span<int64_t> state) {
    Generator& generator = default_generator();
    state[0] = static_cast<int64_t>(generator.seed());
    state[1] = static_cast<int64_t>(generator.stream());
    state[2] = static_cast<int64_t>(generator.position());
    generator.skip(draws);
  });
}

TensorOptions options_of(const Tensor& x, Layout layout) { return {x.dtype(), x.device(), layout}; }

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return made_or_traced("empty", shape, {}, options, [options](const Shape& sizes, Values) {
    return allocate(sizes, strides_for(sizes, options.layout), options.dtype, options.device);
  });
}

Tensor full(const Shape& shape, double value, const TensorOptions& options) {
  return made_or_traced("full", shape, {value}, options,
                        [options](const Shape& sizes, Values values) {
                          return filled(empty(sizes, options), values[0]);
                        });
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1, options); }

Tensor empty_like(const Tensor& x) { return empty_like(x, x.dtype()); }

Tensor empty_like(const Tensor& x, DType dtype) {
  if (lacks_strides(x)) return empty(x.shape(), {dtype, x.device()});
  return allocate(x.shape(), views::dense_strides(x), dtype, x.device());
}

Tensor full_like(const Tensor& x, double value) {
  return lacks_strides(x) ? full(x.shape(), value, options_of(x)) : filled(empty_like(x), value);
}
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(int64_t count, const IntegerOptions& options) {
  return made_or_traced("arange", {count}, {}, options, [options](const Shape& sizes, Values) {
    return integers(sizes, options,
                    [](std::span<int64_t> values) { std::iota(values.begin(), values.end(), 0); });
  });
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

Tensor randint(int64_t bound, const Shape& shape, const IntegerOptions& options) {
  require(bound > 0, "randint: the bound must be positive, not {}", bound);
  // In two halves, because a double cannot hold every bound.
  constexpr int64_t half = int64_t{1} << 32;
  const int64_t high = bound / half;
  const auto make = [options](const Shape& sizes, Values halves) {
    const int64_t limit = static_cast<int64_t>(halves[0]) * half + static_cast<int64_t>(halves[1]);
    return integers(sizes, options, [limit](std::span<int64_t> values) {
      for (int64_t& value : values) value = default_generator().below(limit);
    });
  };
  return made_or_traced("randint", shape,
                        {static_cast<double>(high), static_cast<double>(bound % half)}, options,
                        make);
}

Tensor randperm(int64_t count, Device device) {
  const IntegerOptions options{.device = device};
  return made_or_traced("randperm", {count}, {}, options, [device](const Shape& sizes, Values) {
    return permutation(sizes[0], device);
  });
}

}  // namespace stretto
