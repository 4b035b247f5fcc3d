// Modules that only call a function.

#include <utility>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

class Function : public Module {
 public:
  explicit Function(std::function<Tensor(const Tensor&)> forward) : forward_(std::move(forward)) {}
  Tensor forward(const Tensor& x) override { return forward_(x); }

 private:
  std::function<Tensor(const Tensor&)> forward_;
};

ModulePtr capturable_function(std::function<Tensor(const Tensor&)> forward) {
  ModulePtr module = function(std::move(forward));
  module->allow_capture();
  return module;
}

class Dropout2d : public Module {
 public:
  explicit Dropout2d(double p) : p_(p) {
    require<UsageError>(p >= 0 && p <= 1, "dropout2d: the probability {} is not in [0, 1]", p);
    allow_capture();
  }
  Tensor forward(const Tensor& x) override { return stretto::dropout2d(x, p_, is_training()); }

 private:
  double p_;
};

}  // namespace

ModulePtr function(std::function<Tensor(const Tensor&)> forward) {
  return std::make_shared<Function>(std::move(forward));
}
ModulePtr silu() { return capturable_function(stretto::silu); }
ModulePtr sigmoid() { return capturable_function(stretto::sigmoid); }
ModulePtr tanh() { return capturable_function(stretto::tanh); }

ModulePtr avg_pool2d(const AvgPoolOptions& options) {
  return capturable_function(
      [options](const Tensor& x) { return stretto::avg_pool2d(x, options); });
}

ModulePtr adaptive_avg_pool2d(Size2d output_size) {
  return capturable_function(
      [output_size](const Tensor& x) { return stretto::adaptive_avg_pool2d(x, output_size); });
}

ModulePtr adaptive_max_pool2d(Size2d output_size) {
  return capturable_function(
      [output_size](const Tensor& x) { return stretto::adaptive_max_pool2d(x, output_size); });
}

ModulePtr flatten() {
  return capturable_function([](const Tensor& x) { return stretto::flatten(x, 1); });
}

ModulePtr identity() {
  return capturable_function([](const Tensor& x) { return x; });
}

ModulePtr leaky_relu(double negative_slope) {
  return capturable_function(
      [negative_slope](const Tensor& x) { return stretto::leaky_relu(x, negative_slope); });
}

ModulePtr elu(double alpha) {
  return capturable_function([alpha](const Tensor& x) { return stretto::elu(x, alpha); });
}

ModulePtr gelu_tanh() { return capturable_function(stretto::gelu_tanh); }
ModulePtr relu6() { return capturable_function(stretto::relu6); }
ModulePtr hardsigmoid() { return capturable_function(stretto::hardsigmoid); }
ModulePtr hardswish() { return capturable_function(stretto::hardswish); }
ModulePtr logsigmoid() { return capturable_function(stretto::logsigmoid); }
ModulePtr softplus() { return capturable_function(stretto::softplus); }
ModulePtr glu(int dim) {
  return capturable_function([dim](const Tensor& x) { return stretto::glu(x, dim); });
}

ModulePtr softmax(int dim) {
  return capturable_function([dim](const Tensor& x) { return stretto::softmax(x, dim); });
}

ModulePtr log_softmax(int dim) {
  return capturable_function([dim](const Tensor& x) { return stretto::log_softmax(x, dim); });
}

ModulePtr max_pool1d(const Pool1dOptions& options) {
  return capturable_function(
      [options](const Tensor& x) { return stretto::max_pool1d(x, options); });
}

ModulePtr avg_pool1d(const Pool1dOptions& options) {
  return capturable_function(
      [options](const Tensor& x) { return stretto::avg_pool1d(x, options); });
}

ModulePtr adaptive_avg_pool1d(int64_t output_size) {
  return capturable_function(
      [output_size](const Tensor& x) { return stretto::adaptive_avg_pool1d(x, output_size); });
}

ModulePtr adaptive_max_pool1d(int64_t output_size) {
  return capturable_function(
      [output_size](const Tensor& x) { return stretto::adaptive_max_pool1d(x, output_size); });
}

ModulePtr upsample(const InterpolateOptions& options) {
  return capturable_function([options](const Tensor& x) { return interpolate(x, options); });
}

ModulePtr pixel_shuffle(int64_t factor) {
  return capturable_function(
      [factor](const Tensor& x) { return stretto::pixel_shuffle(x, factor); });
}

ModulePtr pixel_unshuffle(int64_t factor) {
  return capturable_function(
      [factor](const Tensor& x) { return stretto::pixel_unshuffle(x, factor); });
}

ModulePtr unflatten(int dim, const Shape& sizes) {
  return capturable_function(
      [dim, sizes](const Tensor& x) { return stretto::unflatten(x, dim, sizes); });
}

ModulePtr dropout2d(double p) { return std::make_shared<Dropout2d>(p); }

}  // namespace stretto::nn
