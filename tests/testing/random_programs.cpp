#include "testing/random_programs.h"

#include <algorithm>
#include <cmath>

#include "core/memory/views.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/program/compile.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// Each call draws the same operations. They keep their values of moderate size.
class RandomProgram {
 public:
  RandomProgram(uint64_t seed, Tensors inputs) : random_(seed, 1), values_(std::move(inputs)) {}

  Tensors run() {
    const int64_t length = 2 + random_.below(random_.below(6) == 0 ? 70 : 14);
    for (int64_t i = 0; i < length; ++i) values_.push_back(next());
    Tensors outputs{values_.back()};
    for (int64_t more = random_.below(3); more > 0; --more) outputs.push_back(any_value());
    return outputs;
  }

 private:
  Tensor any_value() {
    const int64_t count = std::ssize(values_);
    const int64_t recent = std::min<int64_t>(count, 3);
    return values_[count - 1 - random_.below(random_.below(2) == 0 ? count : recent)];
  }

  Dims some_dims(const Tensor& x) {
    Shape dims;
    for (int dim = 0; dim < x.dim(); ++dim) {
      if (random_.below(dim + 1 == x.dim() ? 3 : 4) < 2) dims.push_back(dim);
    }
    return dims;
  }

  /// A reduction that drops its dimensions, and gets them back.
  static Tensor unsqueezed_mean(const Tensor& x, const Dims& dims) {
    return x.mean(dims).tanh().reshape(x.mean(dims, true).shape());
  }

  Tensor next() {
    const Tensor a = any_value();
    const Tensor b = any_value();
    switch (random_.below(18)) {
      case 0: return a + b;
      case 1: return a * b.tanh();
      case 2: return (0.5 - a) / (b * b + 1);
      case 3: return a.sigmoid() * 3;
      case 4: return a.sin();
      case 5: return gelu(a) - 0.25;
      case 6: return where(values_[0] > 0.1, a, b);
      case 7: return where((values_[1] < 0) & ~(values_[2] >= 0.5), -1, a);
      case 8: return a.mean(some_dims(a), true);
      case 9: return a - a.mean(-1, true);
      case 10: return a * (a.square().mean(some_dims(a), true) + 1).rsqrt().to(a.dtype());
      case 11: return a.sum(some_dims(a), true) / a.numel();
      case 12: return values_[0].max(some_dims(values_[0]), true) * a;
      case 13: return unsqueezed_mean(a, some_dims(a));
      case 14: return a.detach() * b.cos();
      case 15: return a.expand((a + b).shape());
      case 16: return a.to(DType::float32).exp().log1p().to(a.dtype()) * (values_[1] > 0);
      default: return a.cumsum(-1) / a.size(-1);
    }
  }

  Generator random_;
  Tensors values_;
};

Tensors random_inputs(uint64_t seed, Device device, DType dtype) {
  Generator random(seed);
  const Integers sizes{1, 2, 3, 5, 16, 37, 300, 1100};
  Shape shape;
  const int64_t rank = 1 + random.below(4);
  while (shape.size() < rank) {
    const int64_t size = sizes[random.below(std::ssize(sizes))];
    shape.push_back(shape.numel() * size <= (device.is_cpu() ? 80'000 : 3000) ? size : 2);
  }
  Shape order;
  for (const int64_t dim : random.permutation(shape.size())) order.push_back(dim);
  Tensors inputs;
  for (int i = 0; i < 5; ++i) {
    Shape own = shape;
    for (int dim = 0; i > 1 && dim < own.size(); ++dim)
      own[dim] = random.below(2) == 0 ? 1 : own[dim];
    Tensor x = float_pattern(own, i).to(dtype).to(device);
    if (seed % 2 == 0 && random.below(4) > 0) {
      const Tensor turned =
          views::restride(empty({x.numel()}, options_of(x)), own, views::dense_strides(own, order));
      copy_(turned, x);
      x = turned;
    }
    if (random.below(8) == 0) x = kernels::scattered(x);
    inputs.push_back(x.detach().set_requires_grad(i == 0 || random.below(3) > 0));
  }
  return inputs;
}

/// The outputs, and then the gradients, of the first and of the second order.
Tensors with_gradients(const Tensors& outputs, Tensors inputs, bool goes_twice) {
  std::erase_if(inputs, [](const Tensor& x) { return !x.requires_grad(); });
  Tensors results = outputs;
  Tensors terms = outputs;
  for (int order = 1; order <= (goes_twice ? 2 : 1); ++order) {
    Tensor loss = zeros({}, {.device = inputs[0].device()});
    for (const Tensor& y : terms)
      loss = loss + (y * float_pattern(y.shape(), 7, 0.5, 1).to(y.device())).sum();
    terms = grad(loss, inputs, {.create_graph = goes_twice, .allow_unused = true});
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!terms[i].defined()) terms[i] = zeros_like(inputs[i]);
      results.push_back(terms[i]);
    }
  }
  return results;
}

}  // namespace

void check_random_program(uint64_t seed, Device device, DType dtype) {
  CAPTURE(seed);
  const Tensors inputs = random_inputs(seed, device, dtype);
  const auto function = [&] { return RandomProgram(seed, inputs).run(); };
  const Tensors eager = function();
  const Tensors compiled = compile(function)();
  for (size_t i = 0; i < eager.size(); ++i) {
    CHECK(spec_of(compiled[i]) == spec_of(eager[i]));
    CHECK(compiled[i].requires_grad() == eager[i].requires_grad());
    CHECK(compiled[i].is_contiguous() >= eager[i].is_contiguous());
  }
  const bool goes_twice = seed % 3 == 0 && dtype == DType::float32;
  const Tensors expected = with_gradients(eager, inputs, goes_twice);
  const Tensors found = with_gradients(compiled, inputs, goes_twice);
  // Sums run in another order. Terms near 1 may cancel, so errors are measured against those.
  const double rounding = dtype == DType::float32 ? 1e-5 : 0x1p-6;
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    const Tensor wanted = expected[i].detach().to(Device::cpu()).to(DType::float64);
    const double terms = i < eager.size() ? 1
                                          : static_cast<double>(inputs[0].numel()) /
                                                static_cast<double>(wanted.numel());
    const double error = (found[i].detach().to(Device::cpu()) - wanted).abs().max().item();
    CHECK(error <= rounding * (terms + wanted.abs().max().item()));
  }
}

}  // namespace stretto::testing
