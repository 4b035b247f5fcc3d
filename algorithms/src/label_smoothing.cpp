#include "stretto/algorithms/label_smoothing.h"

#include <utility>

#include "batch_parts.h"
#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class LabelSmoothing : public Algorithm {
 public:
  explicit LabelSmoothing(const LabelSmoothingOptions& options)
      : options_(checked("label_smoothing", options)) {}

  bool uses(Event event) const override {
    return event == Event::before_loss || event == Event::after_loss;
  }
  bool supports_train_step() const override { return false; }
  bool allows_capture() const override { return true; }
  std::vector<Option> describe() override { return options_.describe(); }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    Tensor& targets = state.batch.targets;
    if (event == Event::before_loss) {
      true_targets_ = std::exchange(targets, smooth_labels(state.outputs, targets, options_));
    } else {
      targets = std::exchange(true_targets_, {});
    }
  }

 private:
  LabelSmoothingOptions options_;
  Tensor true_targets_;
};

}  // namespace

std::vector<Option> LabelSmoothingOptions::describe() {
  return {{"smoothing",
           smoothing,
           "The share of each target that is spread over all classes",
           {.range = Range::between(0, 1), .aliases = {"alpha"}}}};
}

Tensor smooth_labels(const Tensor& logits, const Tensor& targets,
                     const LabelSmoothingOptions& options) {
  const double smoothing = checked("smooth_labels", options).smoothing;
  require(logits.dim() >= 2, "smooth_labels: needs logits [N, K, ...], not shape {}",
          logits.shape());
  const Tensor dense = dense_targets("smooth_labels", logits, targets);
  require(dense.shape() == logits.shape(),
          "smooth_labels: {} targets of shape {} do not fit logits of shape {}", targets.dtype(),
          targets.shape(), logits.shape());
  const Tensor smoothed = dense * (1 - smoothing) + smoothing / static_cast<double>(logits.size(1));
  return where(any(dense, 1, true), smoothed, 0);
}

AlgorithmPtr label_smoothing(const LabelSmoothingOptions& options) {
  return std::make_shared<LabelSmoothing>(options);
}

}  // namespace stretto::algorithms
