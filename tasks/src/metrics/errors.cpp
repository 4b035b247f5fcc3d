// The metrics of outputs that each have a number as their target.

#include "metrics/parts.h"

namespace stretto {
namespace {

/// [5, K]: for each of a sample's numbers, the count and the sums of the absolute errors, the
/// squared errors, the targets and their squares.
Tensor sum_errors(const Tensor& outputs, const Batch& batch) {
  check_dense_targets("a regression's score", outputs, batch);
  const Tensor targets = batch.targets.reshape({outputs.size(0), -1}).to(DType::float64);
  const Tensor errors = outputs.reshape(targets.shape()).to(DType::float64) - targets;
  return stack({ones_like(errors), errors.abs(), errors.square(), targets, targets.square()})
      .sum(1);
}

Tensor explained_share(const Tensor& sums) {
  const Tensors of = sums.unbind(0);
  const Tensor spread = of[4] - of[3].square() / of[0];
  return where(spread > 0, 1 - of[2] / spread, of[2] * 0).mean();
}

}  // namespace

MetricPtr metrics::mean_absolute_error() {
  const auto mean_error = [](const Tensor& sums) {
    return (sums.select(0, 1) / sums.select(0, 0)).mean();
  };
  return std::make_shared<Counting>("MeanAbsoluteError", sum_errors, mean_error, Comparison::less);
}

MetricPtr metrics::root_mean_squared_error() {
  const auto root = [](const Tensor& sums) {
    return (sums.select(0, 2) / sums.select(0, 0)).sqrt().mean();
  };
  return std::make_shared<Counting>("RootMeanSquaredError", sum_errors, root, Comparison::less);
}

MetricPtr metrics::r2_score() {
  return std::make_shared<Counting>("R2Score", sum_errors, explained_share);
}

MetricPtr metrics::binary_cross_entropy() {
  const auto measure = [](const Tensor& outputs, const Batch& batch) {
    check_dense_targets("BinaryCrossEntropy", outputs, batch);
    return binary_cross_entropy_with_logits(outputs, batch.targets.reshape(outputs.shape()),
                                            Reduction::none);
  };
  return mean_of("BinaryCrossEntropy", measure, Comparison::less);
}

}  // namespace stretto
