#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/core/communicator.h"
#include "stretto/core/time.h"
#include "stretto/data/loader.h"
#include "stretto/nn/model.h"
#include "stretto/optim/loss_scaler.h"
#include "stretto/optim/optimizer.h"
#include "stretto/runtime/transfer.h"
#include "stretto/tasks/data_spec.h"
#include "stretto/tasks/metrics.h"
#include "stretto/tasks/precision.h"
#include "stretto/trainer/event.h"

#pragma GCC visibility push(default)

namespace stretto {

struct State;

using MetricValues = std::map<std::string, double>;

/// A condition to use instead of an interval. It is called at batch_end, epoch_end, iteration_end
/// and fit_end.
using When = std::function<bool(const State&, Event)>;

/// Data to evaluate on, under a label. Options that are left unset come from the trainer.
struct Evaluator {
  std::string label = "eval";
  data::LoaderPtr dataloader{};
  std::vector<MetricPtr> metrics{};
  DataSpec data_spec{};
  std::optional<Time> eval_interval{};
  When when{};
  std::optional<int64_t> subset_num_batches{};
  std::optional<CountOrAuto> device_eval_microbatch_size{};

  std::vector<Option> describe();
};

/// The status of the last fit. A fit that is run by `step` is `paused` between steps.
enum class FitStatus : uint8_t { not_started, running, paused, finished, failed };

/// The evaluation whose weights a fit has ended with.
struct BestResult {
  std::string metric{};  ///< As "<label>/<name>".
  double score = 0;
  int64_t batch = 0;
  std::map<std::string, MetricValues> eval_metrics{};
  std::map<std::string, StateDict> eval_tables{};
};

/// Everything about a run. Algorithms and callbacks may change it, and the trainer uses what it
/// then finds: a new `batch` goes to the model, and a new `loss` is back-propagated.
struct State {
  std::string run_name{};
  std::string run_id{};  ///< 32 hexadecimal digits, which a resumed run keeps.
  std::filesystem::path run_directory{};
  std::string resumed_from{};  ///< The checkpoint, if more than weights were loaded,
  std::vector<std::string> changed_settings{};  ///< and how this run differs from the one in it.
  /// False while a resumed program repeats calls to `fit` that its checkpoint had already
  /// completed. A logger should not truncate its log to the checkpoint until this is true.
  bool has_caught_up = false;
  std::filesystem::path last_checkpoint{};  ///< The latest that it saved, or is still writing.
  FitStatus status{};

  /// Never null. It serves the device, and every rank must make the same calls on it.
  CommunicatorPtr communicator = single_rank();
  Device device{};
  Precision precision{};  ///< Resolved.
  nn::ModelPtr model{};
  /// With several optimizers, this and `loss_scaler` belong to the one being applied, or between
  /// updates to the first.
  optim::OptimizerPtr optimizer{};
  std::shared_ptr<optim::LossScaler> loss_scaler{};  ///< With amp_fp16.
  // By name, if the trainer has a `train_step`; else empty.
  std::map<std::string, optim::OptimizerPtr> optimizers{};
  std::map<std::string, std::shared_ptr<optim::LossScaler>> loss_scalers{};
  optim::Scheduler scheduler{};
  double scale_schedule_ratio = 1;
  data::LoaderPtr train_dataloader{};
  DataSpec train_data_spec{};
  /// The class of each output, from the training data or the loaded weights; often empty. If both
  /// have the same classes, the weights decide the order.
  std::vector<std::string> class_names{};
  std::vector<Evaluator> evaluators{};
  std::vector<MetricPtr> metrics{};  ///< The trainer's, if it was given any.
  /// The most samples in a microbatch, if there is a limit. With "auto" it falls as memory runs
  /// out.
  std::optional<int64_t> device_train_microbatch_size{};
  /// Whether the model's blocks are checkpointed, which "auto" turns on as a last resort.
  bool activation_checkpointing = false;
  bool compute_training_metrics = false;

  std::optional<Time> max_duration{};
  std::optional<Time> iteration_length{};
  int64_t batches_per_epoch = 0;  ///< After `train_subset_num_batches`.
  Timestamp timestamp{};          ///< Of all ranks. Its clocks leave out evaluation.
  double eval_seconds = 0;        ///< Spent in all evaluations.

  // These describe the current or the last evaluation or prediction.
  std::string eval_label{};
  int64_t eval_batches = 0;
  Timestamp eval_timestamp{};
  Timestamp predict_timestamp{};

  /// How many times the events from before_train_batch to after_train_batch run in this step. An
  /// algorithm such as SAM may raise it. The first pass's loss is logged, and the last pass's
  /// gradients are applied.
  int64_t gradient_passes = 1;
  int64_t gradient_pass = 0;  ///< The present one, from 0.

  /// Set this after changing the weights at the end of an epoch or fit, to have them evaluated
  /// again.
  bool weights_have_changed = false;

  Batch batch{};     ///< From before_forward to after_backward, the microbatch.
  Tensor outputs{};  ///< The model's main output,
  std::map<std::string, Tensor> named_outputs{};  ///< and any others.
  Tensor loss{};

  std::map<std::string, LateScalar> train_metrics{};   ///< Of the last batch.
  std::map<std::string, MetricValues> eval_metrics{};  ///< Of the last evaluation with each label.
  /// Its metrics that are not numbers, on the host.
  std::map<std::string, StateDict> eval_tables{};

  /// A fit ends with the weights for which this was best: `save_best_metric`, or an early
  /// stopper's.
  std::string best_metric{};
  Comparison best_comparison = Comparison::automatic;
  std::optional<BestResult> best{};  ///< Set when the fit has ended with them.

  nn::Outputs all_outputs() const { return {outputs, named_outputs}; }
  void set_outputs(nn::Outputs all) {
    outputs = std::move(all.main);
    named_outputs = std::move(all.named);
  }

  /// For an unknown `name`, these throw an Error that lists the known ones.
  double train_metric(const std::string& name) const;
  double eval_metric(const std::string& name, const std::string& label = "eval") const;
  Tensor eval_table(const std::string& name, const std::string& label = "eval") const;

  /// From 0 to 1, by the counter that `max_duration` is in: with epochs, it moves only as they end.
  double elapsed_duration() const;
  /// The same, but moving with every batch.
  double progress() const;
  bool is_finished() const;
  /// Ends the fit after the present batch, by lowering `max_duration`.
  void stop_training();
  optim::ScheduleClock schedule_clock() const;

  /// Fills in {run_name}, {rank} and the timestamp's fields, as in "ep{epoch}-ba{batch:06}", and
  /// puts a relative path inside the run directory. Any other name in braces is a UsageError.
  std::filesystem::path output_path(const std::string& pattern) const;
};

}  // namespace stretto

#pragma GCC visibility pop
