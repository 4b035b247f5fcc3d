#include "stretto/autograd/functions.h"

#include "core/check.h"
#include "core/kernels/dropping.h"
#include "ops/common.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Takes the random numbers for a mask, which kernels draw from this state as they need them.
struct DropoutState {
  static constexpr const char* name = "dropout_state";
  int64_t elements;
  Device device;

  Attributes attributes() { return {{"elements", elements}}; }
  Specs infer(const Tensors& /*x*/) const { return {{{3}, DType::int64, device}}; }
  Tensors forward(const Tensors& /*x*/, const ForwardContext& /*context*/) const {
    return {take_random_state(ceil_div(elements, Dropping::words_per_draw), device)};
  }
};

struct DropoutFactors {
  static constexpr const char* name = "dropout_factors";
  double probability;
  TensorSpec spec;

  Attributes attributes() { return {{"probability", probability}, {"shape", spec.shape}}; }
  Specs infer(const Tensors& /*x*/) const { return {spec}; }
  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor factors = context.new_result();
    launch(spec.device,
           kernels::RandomFill{kernels::Distribution::bernoulli, 1 - probability,
                               probability < 1 ? 1 / (1 - probability) : 0, x[0], factors});
    return {factors};
  }
};

}  // namespace

Tensor draw_dropout(std::string_view op, double probability, int64_t elements, Device device) {
  require(probability >= 0 && probability <= 1, "{}: the dropout {} is not in [0, 1]", op,
          probability);
  return probability == 0 ? Tensor() : apply_one(DropoutState{elements, device}, {});
}

Tensor dropout_factors(double probability, const Tensor& state, const TensorSpec& like) {
  return apply_one(DropoutFactors{probability, like}, {state});
}

Tensor dropout(const Tensor& x, double p, bool training) {
  check_floating("dropout", x);
  require(p >= 0 && p <= 1, "dropout: the probability {} is not in [0, 1]", p);
  if (!training || p == 0) return x;
  // The layout goes by rank and not by the strides of x, so that the mask does not depend on them.
  const Layout layout = x.dim() == 4 ? Layout::channels_last : Layout::contiguous;
  return x * bernoulli(x.shape(), 1 - p, p < 1 ? 1 / (1 - p) : 0, options_of(x, layout));
}

Tensor dropout2d(const Tensor& x, double p, bool training) {
  require(x.dim() > 2, "dropout2d: needs [N, C, ...], not shape {}", x.shape());
  Shape channels = x.shape();
  for (int dim = 2; dim < x.dim(); ++dim) channels[dim] = 1;
  return as_part_of("dropout2d",
                    [&] { return x * dropout(ones(channels, options_of(x)), p, training); });
}

}  // namespace stretto
