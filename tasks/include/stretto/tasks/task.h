#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "stretto/data/text.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// The answer for one input: named values, in the order in which they were set.
class Prediction {
 public:
  /// A tensor is a mask, uint8 [H, W].
  using Value = std::variant<int64_t, double, std::string, std::vector<double>,
                             std::vector<Prediction>, Tensor>;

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

  /// One line, as `stretto predict` prints it. Of a mask it has only the shape.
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

/// How one sample's outputs compare with its target, for a report.
struct Outcome {
  enum class Kind : uint8_t {
    one_class,  ///< The tensors are labels: one,
    tags,       ///< one for each word,
    mask,       ///< or one for each pixel, which may be -100.
    classes,    ///< They have a flag for each class.
    numbers,
    pair,  ///< They are undefined.
  };
  Kind kind{};
  Tensor wanted{};
  Tensor predicted{};
  /// 0 if it is right. Otherwise how sure the model was, or how far off.
  double severity = 0;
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
  /// How the labels in a table are to be read.
  virtual data::LabelKind label_kind() const { return data::LabelKind::one_class; }
  /// May change the first values of a new model's last layer.
  virtual void start_head(const Tensor& /*weight*/, const Tensor& /*bias*/) const {}
  /// Whether it has a `judge`, by which a report shows its mistakes.
  virtual bool can_judge() const { return false; }
  /// Of one sample, on the host; nothing if its target is not of the usual form.
  virtual std::optional<Outcome> judge(const Tensor& /*outputs*/, const Tensor& /*target*/) const {
    return std::nullopt;
  }
};

using TaskPtr = std::shared_ptr<const Task>;

/// Outputs are logits [N, K], and targets are labels [N] or probabilities [N, K].
TaskPtr classification();
/// Targets are [B, T], with -100 for a token that is not scored. Outputs are [scored tokens, V], or
/// [B, T, V] for a batch without targets.
TaskPtr masked_language_modeling();
/// Outputs are logits [B, T, V], and targets [B, T] the token after each, or -100.
TaskPtr causal_language_modeling();
/// Outputs are logits [N, K], and targets float32 [N, K], with 1 for each class that applies.
TaskPtr multi_label();
/// As `masked_language_modeling`, with a tag for the first token of each word.
TaskPtr tagging();
/// Outputs are [N, D]; or in training [N, 2, D], for pairs that belong together.
TaskPtr embedding();

/// Of the targets: one value, or one for each. Outputs stay in the targets' units.
struct RegressionOptions {
  std::vector<double> mean{0};
  std::vector<double> std{1};

  std::vector<Option> describe();
};

/// Outputs and targets are floating-point numbers, and the loss is their mean squared error.
TaskPtr regression(const RegressionOptions& options = {});

struct SegmentationOptions {
  double dice_weight = 1;

  std::vector<Option> describe();
};

/// Outputs are logits [N, K, H, W], and targets labels [N, H, W]. See nn::segmentation_loss.
TaskPtr segmentation(const SegmentationOptions& options = {});

/// A model that runs `network` and has the loss of `task`, in place of any of its own. Its
/// parameters keep their names. With a null task it can predict, but has no loss.
nn::ModelPtr model_for(const nn::ModulePtr& network, TaskPtr task);

/// The task that `model_for` was given, or the one that nn::Model::task names; otherwise null.
TaskPtr task_of(const nn::Model& model);

}  // namespace stretto::tasks

#pragma GCC visibility pop
