#include "stretto/nn/initializers.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/check.h"
#include "skip_init.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/convolutions.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

void leave_unset(const Tensor& x) { fill_(x.detach(), std::numeric_limits<double>::quiet_NaN()); }

void initialize_weight(const Tensor& weight, Initializer initializer) {
  const auto elements = static_cast<double>(weight.numel());
  const double fan_in = elements / static_cast<double>(weight.size(0));
  const double fan_out = elements / static_cast<double>(weight.size(1));
  const auto normal = [&](double variance) { normal_(weight, 0, std::sqrt(variance)); };
  const auto uniform = [&](double variance) {
    uniform_(weight, -std::sqrt(3 * variance), std::sqrt(3 * variance));
  };
  if (initializer == Initializer::kaiming_normal) normal(2 / fan_in);
  if (initializer == Initializer::kaiming_uniform) uniform(2 / fan_in);
  if (initializer == Initializer::xavier_normal) normal(2 / (fan_in + fan_out));
  if (initializer == Initializer::xavier_uniform) uniform(2 / (fan_in + fan_out));
}

void initialize_layer(const Module& module, Initializer initializer) {
  if (const auto* conv = dynamic_cast<const Conv2d*>(&module)) {
    initialize_weight(conv->weight(), initializer);
  }
  if (const auto* conv = dynamic_cast<const Convolution*>(&module)) {
    initialize_weight(conv->weight(), initializer);
  }
  if (const auto* dense = dynamic_cast<const Linear*>(&module)) {
    initialize_weight(dense->weight(), initializer);
    if (initializer == Initializer::linear_log_constant_bias && dense->bias().defined()) {
      fill_(dense->bias(), -std::log(static_cast<double>(dense->bias().numel())));
    }
  }
  const auto* norm = dynamic_cast<const BatchNorm*>(&module);
  const bool concerns_norms =
      initializer == Initializer::bn_ones || initializer == Initializer::bn_uniform;
  if (concerns_norms && norm != nullptr && norm->weight().defined()) {
    initializer == Initializer::bn_ones ? fill_(norm->weight(), 1) : uniform_(norm->weight(), 0, 1);
    fill_(norm->bias(), 0);
  }
}

}  // namespace

void uniform_(const Tensor& x, double low, double high) {
  if (is_skipping_init()) return leave_unset(x);
  copy_(x.detach(), rand(x.shape(), options_of(x)) * (high - low) + low);
}

void normal_(const Tensor& x, double mean, double deviation) {
  if (is_skipping_init()) return leave_unset(x);
  copy_(x.detach(), randn(x.shape(), options_of(x)) * deviation + mean);
}

void trunc_normal_(const Tensor& x, double mean, double deviation, double low, double high) {
  const auto share_below = [&](double bound) {
    return std::erfc((mean - bound) / deviation / std::numbers::sqrt2) / 2;
  };
  require(deviation > 0 && share_below(high) - share_below(low) >= 1e-3,
          "trunc_normal_: [{}, {}] holds almost none of a normal distribution with the mean {} and "
          "the deviation {}",
          low, high, mean, deviation);
  if (is_skipping_init()) return leave_unset(x);
  const TensorOptions options{promote(x.dtype(), DType::float32), x.device()};
  const auto draw = [&](int64_t count) { return randn({count}, options) * deviation + mean; };
  const auto outside = [&](const Tensor& values) { return (values < low) | (values > high); };
  const Tensor values = draw(x.numel());
  for (Tensor places = flatten(nonzero(outside(values))); places.numel() > 0;) {
    const Tensor again = draw(places.numel());
    index_put_(values, {places}, again);
    places = masked_select(places, outside(again));
  }
  copy_(x.detach(), reshape(values, x.shape()));
}

void dirac_(const Tensor& weight) {
  require(weight.dim() == 4, "dirac_: needs a convolution's weight, not shape {}", weight.shape());
  const int64_t count = std::min(weight.size(0), weight.size(1));
  const Tensor filters = slice(weight.detach(), 0, 0, count);
  fill_(filters, 0);
  copy_(select(select(filters, 3, weight.size(3) / 2), 2, weight.size(2) / 2),
        one_hot(arange(count), weight.size(1)));
}

std::vector<std::string> enum_names(Initializer /*any*/) {
  return {"kaiming_normal", "kaiming_uniform", "xavier_normal",           "xavier_uniform",
          "bn_ones",        "bn_uniform",      "linear_log_constant_bias"};
}

void initialize(const Module& root, const std::vector<Initializer>& initializers) {
  const NoGrad no_grad;
  for (const Initializer initializer : initializers) {
    initialize_layer(root, initializer);
    for (const auto& [name, module] : root.named_modules()) initialize_layer(*module, initializer);
  }
}

}  // namespace stretto::nn
