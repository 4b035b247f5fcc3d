#include "stretto/algorithms/gradient_clipping.h"

#include "stretto/autograd/ops.h"
#include "stretto/distributed/sharding.h"

namespace stretto::algorithms {
namespace {

/// Of `rows`, which are of `parameter` or its gradient. A vector counts as one row.
Tensor row_norms(const Tensor& rows, const Tensor& parameter) {
  Shape dims;
  for (int dim = 1; dim < rows.dim(); ++dim) dims.push_back(dim);
  const Tensor squares = sum(square(to(rows, promote(rows.dtype(), DType::float32))), dims, true);
  return sqrt(rows.dim() > 1 ? squares : distributed::sum_over_rows(parameter, squares));
}

void clip_adaptively(const Tensor& parameter, double threshold) {
  const auto [values, gradient] = distributed::own_rows(parameter);
  if (!gradient.defined()) return;
  const Tensor limit = row_norms(values, parameter) * threshold;
  const Tensor norm = row_norms(gradient, parameter);
  gradient *= where(norm > limit, limit / norm, 1);
}

class GradientClipping : public Algorithm {
 public:
  explicit GradientClipping(const GradientClippingOptions& options)
      : options_(checked("gradient_clipping", options)) {}

  bool uses(Event event) const override { return event == Event::after_train_batch; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool allows_capture() const override { return true; }
  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    apply_gradient_clipping(*state.optimizer, options_);
  }

 private:
  GradientClippingOptions options_;
};

}  // namespace

std::vector<std::string> enum_names(ClippingType /*any*/) { return {"norm", "value", "adaptive"}; }

std::vector<Option> GradientClippingOptions::describe() {
  return {{"clipping_type", clipping_type,
           "Limit the joint L2 norm, each element, or each row's norm relative to its weights'"},
          {"clipping_threshold",
           clipping_threshold,
           "The limit; adaptive needs a small one, such as 0.01",
           {.range = Range::above(0)}}};
}

void apply_gradient_clipping(optim::Optimizer& optimizer, const GradientClippingOptions& options) {
  const auto [type, threshold] = checked("gradient_clipping", options);
  const NoGrad no_grad;
  if (type == ClippingType::norm) {
    optimizer.clip_grad_norm(threshold);
  } else if (type == ClippingType::value) {
    const Tensor gradients = optimizer.flat().gradients;
    copy_(gradients,
          where(isfinite(gradients), clamp(gradients, -threshold, threshold), gradients));
  } else {
    if (optimizer.distribution().zero_stage == 2) optimizer.flat();  // Brings back each grad().
    for (const optim::ParameterGroup& group : optimizer.groups()) {
      for (const Tensor& parameter : group.parameters) clip_adaptively(parameter, threshold);
    }
  }
}

AlgorithmPtr gradient_clipping(const GradientClippingOptions& options) {
  return std::make_shared<GradientClipping>(options);
}

}  // namespace stretto::algorithms
