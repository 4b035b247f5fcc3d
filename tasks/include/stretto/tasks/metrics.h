#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/core/options.h"
#include "stretto/nn/model.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Which way a metric improves. For a metric that declares none, `automatic` is `less` if its name
/// ends in "loss", "error", "entropy" or "perplexity", `greater` for "accuracy", and else an error.
enum class Comparison : uint8_t { automatic, less, greater };
std::vector<std::string> enum_names(Comparison);

/// Something that accumulates over batches, on their device.
class Metric {
 public:
  virtual ~Metric() = default;

  virtual std::string name() const = 0;
  virtual Comparison direction() const { return Comparison::automatic; }
  virtual void reset() = 0;
  virtual void update(const Tensor& outputs, const Batch& batch) = 0;
  /// What a trainer calls. Override it too if the metric needs a model's named outputs.
  virtual void update_named(const nn::Outputs& outputs, const Batch& batch) {
    update(outputs.main, batch);
  }
  /// A tensor with one element; or a table of any shape, which only evaluations compute.
  virtual Tensor compute() const = 0;
  /// The tensors that `update` adds to, and from which alone `compute` works. On several ranks they
  /// are summed in place before that, so a metric needs them there. They may be undefined until the
  /// first update.
  virtual std::vector<Tensor> totals() const { return {}; }
  /// Whether these may run in a Graph, as they would for `compute_training_metrics`. A replay
  /// does not call them, so read its results from the state.
  virtual bool allows_capture() const { return false; }
};

using MetricPtr = std::shared_ptr<Metric>;

namespace metrics {

/// The mean of all the elements that `measure` gives, usually one for each sample.
MetricPtr mean_of(std::string name,
                  std::function<Tensor(const Tensor& outputs, const Batch&)> measure,
                  Comparison direction = Comparison::automatic);

// These take logits [N, K, ...] with labels or dense targets, and skip the label -100. They
// also take what a masked language model gives: [scored tokens, K], for labels [B, T]. One logit,
// [N] or [N, 1], is the log-odds of the label 1. Outputs with a NaN make the result NaN.

struct AccuracyOptions {
  int64_t top_k = 1;

  std::vector<Option> describe();
};

/// "Accuracy": the share of samples whose largest logit is the target's. "Top5Accuracy" and the
/// like look among the `top_k` largest.
MetricPtr accuracy(const AccuracyOptions& options = {});
/// "CrossEntropy": its mean over the samples.
MetricPtr cross_entropy();
/// "ConfusionMatrix": int64 [K, K], with a row for each target and a column for each prediction,
/// for up to 4,096 classes.
MetricPtr confusion_matrix();
/// "F1Score": the mean F1 of the classes that occur, among the targets or the predictions.
MetricPtr f1();
/// "BinaryF1Score": that of the label 1, of two.
MetricPtr binary_f1();
/// "MatthewsCorrCoef": from -1 to 1, and 0 if all the targets or all the predictions are alike.
MetricPtr matthews_correlation();

/// "BalancedAccuracy": the mean recall of the classes that occur among the targets.
MetricPtr balanced_accuracy();
/// "MeanIoU" and "Dice": each class's over all the pixels, averaged as for `f1`.
MetricPtr mean_iou();
MetricPtr dice();
/// "EntityF1Score": of whole entities, which tags such as B-PER and I-PER mark. It needs the names
/// of the model's classes, which a trainer has.
MetricPtr entity_f1();

// These take logits [N, K], with a target of 1 or 0 for each.

/// "MicroF1Score": of all the answers together. "MacroF1Score": the mean over the classes.
MetricPtr micro_f1();
MetricPtr macro_f1();
/// "BinaryCrossEntropy"
MetricPtr binary_cross_entropy();

/// "MeanAbsoluteError", "RootMeanSquaredError" and "R2Score", each averaged over a sample's
/// numbers.
MetricPtr mean_absolute_error();
MetricPtr root_mean_squared_error();
MetricPtr r2_score();

/// "MeanReciprocalRank", for embeddings [N, 2, D]: of each pair's second among those of up to 4,096
/// pairs, by its cosine with the first.
MetricPtr mean_reciprocal_rank();

/// "MaskedAccuracy" and "LanguageCrossEntropy": Composer's names for the first two, over tokens.
MetricPtr masked_accuracy();
MetricPtr language_cross_entropy();
/// "LanguagePerplexity": the exponential of the last.
MetricPtr language_perplexity();

}  // namespace metrics
}  // namespace stretto

#pragma GCC visibility pop
