#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// A model's results for one batch.
struct Outputs {
  Tensor main{};  ///< What metrics, algorithms and predictions work on.
  std::map<std::string, Tensor> named{};

  /// One of `named`. If there is none, the Error lists those that there are.
  const Tensor& at(const std::string& name) const;
  /// Outputs of `function(tensor)` for each defined tensor.
  Outputs map(const std::function<Tensor(const Tensor&)>& function) const;
  auto tensors() { return std::tie(main, named); }
};

/// The parts of a loss, by name. The sum of their means is trained, unless one is named "total".
using Losses = std::map<std::string, Tensor>;

/// A batch in the form in which one model can have it captured in a graph.
struct BucketedBatch {
  Batch batch{};
  /// If the model's main output has filler at its end: the number of rows before that.
  std::optional<int64_t> output_rows{};
};

/// What a trainer trains. Supply `forward` and `loss`; or, for several outputs or losses,
/// `named_outputs` and `named_losses`.
class Model : public Module {
 public:
  /// The mean over the batch. A model that only predicts needs none.
  virtual Tensor loss(const Tensor& outputs, const Batch& batch);

  /// Override this instead of `forward` if the model needs the batch's extras.
  virtual Tensor forward_batch(const Batch& batch) { return forward(batch.inputs); }

  /// Override this instead of either to return more than one tensor.
  virtual Outputs named_outputs(const Batch& batch) { return {forward_batch(batch)}; }
  /// Override this instead of `loss` to use named outputs, or to have each part logged.
  virtual Losses named_losses(const Outputs& outputs, const Batch& batch) {
    return {{"total", loss(outputs.main, batch)}};
  }

  using Module::operator();
  /// Runs any model on a batch, with its hooks.
  Outputs operator()(const Batch& batch);

  /// The loss of each sample, [N]. By default it calls `loss` for each, so a model that trains with
  /// selective backprop gains by overriding it.
  virtual Tensor sample_losses(const Tensor& outputs, const Batch& batch);

  /// How many terms `loss` is the mean of, by which microbatches and ranks are weighed. By default
  /// that is the labels other than -100; it is undefined if each sample counts once.
  virtual Tensor loss_weight(const Batch& batch) const;

  /// For a model whose work depends on the values in a batch, such as its padding: a batch with the
  /// same loss and gradients, on which the work depends only on shapes. Those should be rounded up
  /// to a few sizes, since each gets a graph. By default there is none, and batches stay as they
  /// are.
  virtual std::optional<BucketedBatch> bucketed(const Batch& /*batch*/) const {
    return std::nullopt;
  }

  /// Of a training step on the batch, for the speed monitor.
  virtual std::optional<double> flops_per_batch(const Batch& /*batch*/) const {
    return std::nullopt;
  }

  /// For a classifier, how the names of its last layer start, such as "fc.". Its outputs are then
  /// known to be logits, and loading can fit that layer to other classes.
  virtual std::optional<std::string> classifier_head() const { return std::nullopt; }

  /// The same for any model whose last layer is its task's own, such as a regression's.
  virtual std::optional<std::string> head() const { return classifier_head(); }
  /// Whether a sample's loss depends on the others in its batch, which must then stay whole.
  virtual bool compares_samples() const { return false; }
  /// What its outputs mean, as the name of one of Stretto's tasks; empty if it is none of those.
  /// The task gives the default metrics, and explains predictions.
  virtual std::string task() const { return classifier_head() ? "classification" : ""; }
};

using ModelPtr = std::shared_ptr<Model>;

/// A model with one output and named losses. Supply `forward` and `losses`.
class MultiLossModel : public Model {
 public:
  virtual Losses losses(const Tensor& outputs, const Batch& batch) = 0;

  Tensor loss(const Tensor& outputs, const Batch& batch) final;
  Losses named_losses(const Outputs& outputs, const Batch& batch) final {
    return losses(outputs.main, batch);
  }
};

/// The mean of the part named "total", or without one the sum of the means of all.
Tensor total_loss(const Losses& parts);

// Both losses take logits [N, K], and labels [N] or dense targets [N, K].

/// The mean cross-entropy. With dense targets the sum is divided by theirs, as Composer does.
Tensor soft_cross_entropy(const Tensor& logits, const Tensor& targets);
/// Each class as a yes-or-no question: summed over the classes, and averaged over the samples.
Tensor one_vs_all_cross_entropy(const Tensor& logits, const Tensor& targets);

/// For embeddings [N, 2, D] of pairs: the cross-entropy of finding each one's second among all the
/// seconds, by 20 times the cosine. Seconds with equal `keys` [N] do not count against each other.
Tensor multiple_negatives_ranking_loss(const Tensor& pairs, const Tensor& keys = {});
/// For logits [N, K, H, W] and masks [N, H, W], in which -100 is not scored: the cross-entropy, and
/// the soft Dice loss of the classes that occur. Each image has its own, so they add up the same
/// way in microbatches.
Tensor segmentation_loss(const Tensor& logits, const Tensor& targets, double dice_weight = 1);

enum class ClassifierLoss : uint8_t { soft_cross_entropy, binary_cross_entropy_with_logits };

std::vector<std::string> enum_names(ClassifierLoss);

/// A model from any module that returns logits. Its parameters keep their names.
ModelPtr classifier(ModulePtr network, ClassifierLoss loss = ClassifierLoss::soft_cross_entropy);

}  // namespace stretto::nn

#pragma GCC visibility pop
