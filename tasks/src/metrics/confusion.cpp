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

class Counting : public Metric {
 public:
  using Count = Tensor (*)(const Classified&);
  using Summary = Tensor (*)(const Tensor& counts);

  Counting(std::string name, Count count, Summary summary)
      : name_(std::move(name)), count_(count), summary_(summary) {}

  std::string name() const override { return name_; }
  Comparison direction() const override { return Comparison::greater; }
  void reset() override { counts_ = {}; }
  std::vector<Tensor> totals() const override { return {counts_}; }
  bool allows_capture() const override { return true; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const Tensor counts = count_({outputs, batch});
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

  Tensor compute() const override {
    require(counts_.defined(), "{} has seen no batch", name_);
    return summary_(counts_);
  }

 private:
  std::string name_;
  Count count_;
  Summary summary_;
  Tensor counts_;
};

/// [K, K]
Tensor count_pairs(const Classified& batch) {
  constexpr int64_t most_classes = 4096;
  const Outcomes of(batch);
  require<UsageError>(of.classes <= most_classes, "ConfusionMatrix takes up to {} classes, not {}",
                      most_classes, of.classes);
  return reshape(Outcomes::histogram(of.labels * of.classes + of.guesses, of.is_scored,
                                     of.classes * of.classes),
                 {of.classes, of.classes});
}

/// [3, K]: the targets, the guesses and the right guesses of each class.
Tensor count_by_class(const Classified& batch) {
  const Outcomes of(batch);
  const Tensor is_right = where(of.is_scored, of.labels == of.guesses, of.is_scored);
  return stack({Outcomes::histogram(of.labels, of.is_scored, of.classes),
                Outcomes::histogram(of.guesses, of.is_scored, of.classes),
                Outcomes::histogram(of.labels, is_right, of.classes) + batch.taint()});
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

}  // namespace stretto
