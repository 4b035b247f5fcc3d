#include "core/check.h"
#include "core/token_batch.h"
#include "metrics/parts.h"
#include "stretto/autograd/ops.h"

// The metrics that are worked out from counts of targets and guesses.
namespace stretto {
namespace {

/// A batch's scored samples, each as its label and its guess.
struct Outcomes {
  explicit Outcomes(const Classified& batch)
      : classes(batch.logits.size(1)),
        is_scored(flatten(batch.labels) != unscored_label),
        labels(where(is_scored, to(flatten(batch.labels), DType::int64), 0)),
        guesses(flatten(argmax(batch.logits, 1))) {}

  /// float64 [size]: how many of the samples that `count` have each index.
  static Tensor histogram(const Tensor& indices, const Tensor& count, int64_t size) {
    return scatter_add(zeros({size}, {DType::float64, indices.device()}), 0, indices,
                       to(count, DType::float64));
  }

  int64_t classes;
  Tensor is_scored;
  Tensor labels;
  Tensor guesses;
};

/// [K, K]
Tensor count_pairs(const Tensor& outputs, const Batch& batch) {
  constexpr int64_t most_classes = 4096;
  const Outcomes of(Classified(outputs, batch));
  require<UsageError>(of.classes <= most_classes, "ConfusionMatrix takes up to {} classes, not {}",
                      most_classes, of.classes);
  return reshape(Outcomes::histogram(of.labels * of.classes + of.guesses, of.is_scored,
                                     of.classes * of.classes),
                 {of.classes, of.classes});
}

/// [3, K]: the targets, the guesses and the right guesses of each class.
Tensor count_by_class(const Tensor& outputs, const Batch& given) {
  const Classified batch(outputs, given);
  const Outcomes of(batch);
  const Tensor is_right = where(of.is_scored, of.labels == of.guesses, of.is_scored);
  return stack({Outcomes::histogram(of.labels, of.is_scored, of.classes),
                Outcomes::histogram(of.guesses, of.is_scored, of.classes),
                Outcomes::histogram(of.labels, is_right, of.classes) + batch.taint()});
}

/// The same where any number of classes may apply.
Tensor count_by_flag(const Tensor& outputs, const Batch& batch) {
  check_dense_targets("a score of several labels", outputs, batch);
  const Tensor wanted = batch.targets.reshape(outputs.shape()) > 0.5;
  const Tensor guessed = outputs > 0;
  // A NaN must not pass for a no.
  return stack({wanted, guessed, wanted & guessed}).to(DType::float64).sum(1) +
         where(isnan(outputs), outputs, 0).sum(0);
}

struct ClassCounts {
  explicit ClassCounts(const Tensor& counts)
      : targets(select(counts, 0, 0)), guesses(select(counts, 0, 1)), right(select(counts, 0, 2)) {}

  Tensor f1() const { return 2 * right / maximum(targets + guesses, 1); }

  Tensor targets;
  Tensor guesses;
  Tensor right;
};

Tensor f1_of_second_class(const Tensor& counts) {
  require<UsageError>(counts.size(1) == 2, "BinaryF1Score needs 2 classes, not {}; f1 takes more",
                      counts.size(1));
  return select(ClassCounts(counts).f1(), 0, 1);
}

Tensor mean_f1(const Tensor& counts) {
  const ClassCounts of(counts);
  return sum(of.f1()) / maximum(sum(of.targets + of.guesses > 0), 1);
}

Tensor mean_recall(const Tensor& counts) {
  const ClassCounts of(counts);
  return sum(of.right / maximum(of.targets, 1)) / maximum(sum(of.targets > 0), 1);
}

Tensor mean_overlap(const Tensor& counts) {
  const ClassCounts of(counts);
  const Tensor either = of.targets + of.guesses;
  return sum(of.right / maximum(either - of.right, 1)) / maximum(sum(either > 0), 1);
}

Tensor correlation(const Tensor& counts) {
  const ClassCounts of(counts);
  const Tensor total = sum(of.targets);
  const Tensor spread =
      (square(total) - sum(square(of.targets))) * (square(total) - sum(square(of.guesses)));
  return (sum(of.right) * total - sum(of.targets * of.guesses)) / sqrt(maximum(spread, 1));
}

}  // namespace

MetricPtr metrics::confusion_matrix() {
  return std::make_shared<Counting>("ConfusionMatrix", count_pairs,
                                    [](const Tensor& counts) { return to(counts, DType::int64); });
}

MetricPtr metrics::binary_f1() {
  return std::make_shared<Counting>("BinaryF1Score", count_by_class, f1_of_second_class);
}

MetricPtr metrics::f1() { return std::make_shared<Counting>("F1Score", count_by_class, mean_f1); }

MetricPtr metrics::matthews_correlation() {
  return std::make_shared<Counting>("MatthewsCorrCoef", count_by_class, correlation);
}

MetricPtr metrics::balanced_accuracy() {
  return std::make_shared<Counting>("BalancedAccuracy", count_by_class, mean_recall);
}

MetricPtr metrics::mean_iou() {
  return std::make_shared<Counting>("MeanIoU", count_by_class, mean_overlap);
}
MetricPtr metrics::dice() { return std::make_shared<Counting>("Dice", count_by_class, mean_f1); }

MetricPtr metrics::micro_f1() {
  return std::make_shared<Counting>("MicroF1Score", count_by_flag, [](const Tensor& counts) {
    return mean_f1(counts.sum(1, true));
  });
}

MetricPtr metrics::macro_f1() {
  return std::make_shared<Counting>("MacroF1Score", count_by_flag, mean_f1);
}

}  // namespace stretto
