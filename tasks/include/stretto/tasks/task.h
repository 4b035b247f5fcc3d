#pragma once

#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "stretto/data/tokenizer.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// The answer for one input: named values, in the order in which they were set.
class Prediction {
 public:
  using Value =
      std::variant<int64_t, double, std::string, std::vector<double>, std::vector<Prediction>>;

  Prediction& set(const std::string& name, Value value);
  /// Sets each of the values of `other`.
  Prediction& update(const Prediction& other);
  /// A name that is not there is a UsageError that lists those that are.
  const Value& at(const std::string& name) const;
  template <class T>
  const T& get(const std::string& name) const {
    return std::get<T>(at(name));
  }
  const std::vector<std::pair<std::string, Value>>& values() const { return values_; }

  /// One line, as `stretto predict` prints it.
  std::string to_json() const;

 private:
  std::vector<std::pair<std::string, Value>> values_;
};

/// What a task may need to explain the outputs for one input.
struct PredictionContext {
  std::string input{};  ///< The text, or the image's path.
  Tensor prepared{};    ///< What the model got for it, without the batch dimension.
  data::TokenizerPtr tokenizer{};
  std::vector<std::string> class_names{};  ///< By output, if they are known.
  int64_t top = 5;                         ///< How many alternatives to list.
};

/// What a model's outputs and targets mean. docs/extending.md has an example.
class Task {
 public:
  virtual ~Task() = default;

  /// The mean over the batch.
  virtual Tensor loss(const Tensor& outputs, const Batch& batch) const = 0;
  /// `outputs` are those for one input, without the batch dimension. They are on the host.
  virtual Prediction predict(const Tensor& outputs, const PredictionContext& context) const = 0;
  /// New metrics, for an evaluation that names none. With none, it reports the "Loss".
  virtual std::vector<MetricPtr> metrics() const { return {}; }

  /// Its options, in a recipe and in the weights.
  virtual std::vector<Option> describe() { return {}; }
  /// Whether there is an output for each class of the data. Classes are then matched by name.
  virtual bool has_classes() const { return false; }
  /// Whether `metrics` can score such targets. If not, only the "Loss" is reported.
  virtual bool can_score(const Batch& /*batch*/) const { return true; }
  /// As nn::Model::loss_weight, whose default applies if this is undefined.
  virtual Tensor loss_weight(const Batch& /*batch*/) const { return {}; }
};

using TaskPtr = std::shared_ptr<const Task>;

/// Outputs are logits [N, K], and targets are labels [N] or probabilities [N, K].
TaskPtr classification();
/// Targets are [B, T], with -100 for a token that is not scored. Outputs are [scored tokens, V], or
/// [B, T, V] for a batch without targets.
TaskPtr masked_language_modeling();
/// Outputs are logits [B, T, V], and targets [B, T] the token after each, or -100.
TaskPtr causal_language_modeling();
/// Outputs and targets are floating-point numbers, and the loss is their mean squared error.
TaskPtr regression();

/// A model that runs `network` and has the loss of `task`, in place of any of its own. Its
/// parameters keep their names. With a null task it can predict, but has no loss.
nn::ModelPtr model_for(const nn::ModulePtr& network, TaskPtr task);

/// The task that `model_for` was given, or the one that nn::Model::task names; otherwise null.
TaskPtr task_of(const nn::Model& model);

}  // namespace stretto::tasks

#pragma GCC visibility pop
