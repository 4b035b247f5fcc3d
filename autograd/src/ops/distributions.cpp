#include "stretto/autograd/distributions.h"

#include <cmath>
#include <numbers>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// Uniform in (0, 1), with 48 bits: 24 would never reach a rare class among many.
Tensor fine_uniform(const Shape& shape, Device device) {
  const TensorOptions options{DType::float64, device};
  const Tensor coarse = rand(shape, options);
  return coarse + (rand(shape, options) + 0x1p-25) * 0x1p-24;
}

Shape joined_shapes(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

Tensor checked_weights(std::string_view op, const Tensor& weights) {
  check_floating(op, weights);
  require(weights.dim() > 0 && weights.size(-1) > 0, "{}: shape {} has no classes", op,
          weights.shape());
  return provided_that(
      weights, all((weights >= 0) & isfinite(weights), -1) & any(weights, -1),
      fmt::format("{}: the weights must be finite and at least 0, and not all 0", op));
}

/// Where the probability is 0, so is the term, whatever its logarithm gives.
Tensor expectation(const Tensor& logits, const Tensor& values) {
  return sum(exp(logits) * where(logits == -INFINITY, 0, values), -1);
}

}  // namespace

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement) {
  const NoGrad no_grad;
  const Tensor shares = to(checked_weights("multinomial", weights), DType::float64);
  require(count > 0 && (replacement || count <= weights.size(-1)),
          "multinomial: cannot draw {} of {} classes{}", count, weights.size(-1),
          replacement ? "" : " without replacement");
  if (replacement || count == 1) {
    const Tensor totals = cumsum(shares, -1);
    Shape shape = weights.shape();
    shape[weights.dim() - 1] = count;
    const Tensor points = fine_uniform(shape, weights.device()) * slice(totals, -1, -1);
    return count == 1 ? sum(totals < points, -1, true) : searchsorted(totals, points);
  }
  // Classes finish a race of exponential times in the order of such draws.
  const Tensor speeds = shares / -log(fine_uniform(weights.shape(), weights.device()));
  return provided_that(topk(speeds, count).indices, sum(shares > 0, -1) >= count,
                       fmt::format("multinomial: fewer than {} weights are above 0", count));
}

namespace distributions {

Categorical Categorical::from_logits(const Tensor& logits) {
  Categorical made;
  made.logits_ = as_part_of("Categorical", [&] { return log_softmax(logits, -1); });
  return made;
}

Categorical Categorical::from_probs(const Tensor& probs) {
  const Tensor weights = checked_weights("Categorical", probs);
  const Tensor is_zero = weights == 0;
  return from_logits(where(is_zero, -INFINITY, log(where(is_zero, 1, weights))));
}

Tensor Categorical::probs() const { return exp(logits_); }

Tensor Categorical::sample(const Shape& shape) const {
  const Tensor draws =
      as_part_of("Categorical", [&] { return multinomial(probs(), shape.numel(), true); });
  return shape.empty() ? squeeze(draws, -1) : unflatten(movedim(draws, -1, 0), 0, shape);
}

Tensor Categorical::log_prob(const Tensor& value) const {
  return as_part_of("Categorical::log_prob", [&] {
    const Tensor index = unsqueeze(value, -1);
    const Shape shape = views::broadcast("value", index.shape(), logits_.shape());
    return squeeze(gather(expand(logits_, shape), -1, slice(expand(index, shape), -1, 0, 1)), -1);
  });
}

Tensor Categorical::entropy() const { return -expectation(logits_, logits_); }

Normal::Normal(const Tensor& loc, const Tensor& scale) {
  check_floating("Normal", loc);
  check_same_device("Normal", loc, {scale});
  const Shape shape = views::broadcast("Normal", loc.shape(), scale.shape());
  loc_ = expand(loc, shape);
  scale_ = expand(provided_that(scale, scale > 0, "Normal: the scale must be positive"), shape);
}

Tensor Normal::sample(const Shape& shape) const {
  const NoGrad no_grad;
  return rsample(shape);
}

Tensor Normal::rsample(const Shape& shape) const {
  return loc_ + scale_ * randn(joined_shapes(shape, loc_.shape()), options_of(loc_));
}

Tensor Normal::log_prob(const Tensor& value) const {
  return as_part_of("Normal::log_prob", [&] {
    return square((value - loc_) / scale_) / -2 - log(scale_) - std::log(2 * std::numbers::pi) / 2;
  });
}

Tensor Normal::entropy() const { return log(scale_) + (1 + std::log(2 * std::numbers::pi)) / 2; }

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  return as_part_of("kl_divergence",
                    [&] { return expectation(p.logits(), p.logits() - q.logits()); });
}

Tensor kl_divergence(const Normal& p, const Normal& q) {
  return as_part_of("kl_divergence", [&] {
    const Tensor ratio = square(p.scale() / q.scale());
    return (ratio + square((p.loc() - q.loc()) / q.scale()) - 1 - log(ratio)) / 2;
  });
}

}  // namespace distributions

}  // namespace stretto
