#include <utility>

#include "metric_set.h"
#include "stretto/autograd/ops.h"
#include "support/check.h"

// The metrics that are worked out from the confusion matrix.
namespace stretto {
namespace {

class FromConfusion : public Metric {
 public:
  /// `summary` gets the float64 counts.
  FromConfusion(std::string name, Tensor (*summary)(const Tensor&))
      : name_(std::move(name)), summary_(summary) {}

  std::string name() const override { return name_; }
  void reset() override { counts_ = {}; }
  std::vector<Tensor> totals() const override { return {counts_}; }
  bool allows_capture() const override { return true; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const int64_t classes = outputs.size(1);
    const auto rows = [&](const Tensor& labels) {
      return one_hot(flatten(labels), classes, DType::float64);
    };
    const Tensor counts =
        matmul(transpose(rows(labels_of(outputs, batch)), 0, 1), rows(argmax(outputs, 1)));
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

  Tensor compute() const override {
    require(counts_.defined(), "{} has seen no batch", name_);
    return summary_(counts_);
  }

 private:
  std::string name_;
  Tensor (*summary_)(const Tensor&);
  Tensor counts_;
};

/// For each class.
struct ClassCounts {
  explicit ClassCounts(const Tensor& counts) : targets(sum(counts, 1)), guesses(sum(counts, 0)) {
    const Tensor classes = arange(counts.size(0), {DType::int64, counts.device()});
    right = flatten(gather(counts, 1, unsqueeze(classes, 1)));
  }

  Tensor f1() const { return 2 * right / maximum(targets + guesses, 1); }

  Tensor targets;
  Tensor guesses;
  Tensor right;
};

Tensor f1_of_second_class(const Tensor& counts) {
  require<UsageError>(counts.size(0) == 2, "BinaryF1Score needs 2 classes, not {}; f1 takes more",
                      counts.size(0));
  return select(ClassCounts(counts).f1(), 0, 1);
}

Tensor mean_f1(const Tensor& counts) {
  const ClassCounts of(counts);
  return sum(of.f1()) / maximum(sum(of.targets + of.guesses > 0), 1);
}

Tensor correlation(const Tensor& counts) {
  const ClassCounts of(counts);
  const Tensor total = sum(counts);
  const Tensor spread =
      (square(total) - sum(square(of.targets))) * (square(total) - sum(square(of.guesses)));
  return (sum(of.right) * total - sum(of.targets * of.guesses)) / sqrt(maximum(spread, 1));
}

}  // namespace

MetricPtr metrics::confusion_matrix() {
  return std::make_shared<FromConfusion>(
      "ConfusionMatrix", [](const Tensor& counts) { return to(counts, DType::int64); });
}

MetricPtr metrics::binary_f1() {
  return std::make_shared<FromConfusion>("BinaryF1Score", f1_of_second_class);
}

MetricPtr metrics::f1() { return std::make_shared<FromConfusion>("F1Score", mean_f1); }

MetricPtr metrics::matthews_correlation() {
  return std::make_shared<FromConfusion>("MatthewsCorrCoef", correlation);
}

}  // namespace stretto
