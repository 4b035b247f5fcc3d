#pragma once

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

namespace stretto {

/// What a classification metric compares.
struct Classified {
  Classified(const Tensor& outputs, const Batch& batch);

  Tensor logits;   ///< [N, K, ...], with K at least 2.
  Tensor labels;   ///< [N, ...]; -100 for what is not scored.
  Tensor targets;  ///< The labels, or dense ones.

  /// float64: NaN if a logit is, and else 0. Adding it keeps a count from hiding that.
  Tensor taint() const;
};

/// A summary of totals, to which each batch adds.
class Counting : public Metric {
 public:
  using Count = Tensor (*)(const Tensor& outputs, const Batch& batch);
  using Summary = Tensor (*)(const Tensor& counts);

  Counting(std::string name, Count count, Summary summary,
           Comparison direction = Comparison::greater)
      : name_(std::move(name)), count_(count), summary_(summary), direction_(direction) {}

  std::string name() const override { return name_; }
  Comparison direction() const override { return direction_; }
  void reset() override { counts_ = {}; }
  std::vector<Tensor> totals() const override { return {counts_}; }
  bool allows_capture() const override { return true; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const Tensor counts = count_(outputs, batch);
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
  Comparison direction_;
  Tensor counts_;
};

/// A metric that goes by the names of the model's classes.
struct NamesClasses {
  std::vector<std::string> class_names;
  virtual ~NamesClasses() = default;
};

/// Refuses targets that are not a floating-point number for each output.
inline void check_dense_targets(std::string_view owner, const Tensor& outputs, const Batch& batch) {
  require<UsageError>(batch.targets.defined() && is_floating(batch.targets.dtype()),
                      "{} needs floating-point targets; a class's label is only an index", owner);
  require<UsageError>(batch.targets.numel() == outputs.numel(),
                      "{}: outputs of shape {} do not fit targets of shape {}", owner,
                      outputs.shape(), batch.targets.shape());
}

/// Whether `targets` have an integer for each row of logits [N, K, ...].
bool are_labels_for(const Tensor& outputs, const Tensor& targets);
/// Whether the outputs are [scored tokens, K], for targets [B, T].
bool are_of_scored_tokens(const Tensor& outputs, const Batch& batch);

/// "Loss", and "Loss/<part>" for each of these parts of the model's own.
std::vector<MetricPtr> loss_metrics(const nn::ModelPtr& model,
                                    const std::vector<std::string>& parts);
bool is_loss_part(const MetricPtr& metric);

}  // namespace stretto
