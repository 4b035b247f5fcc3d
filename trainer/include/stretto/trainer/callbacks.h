#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/data/tokenizer.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// `describe` explains the options. None but the NaN monitor keeps steps from being captured.
namespace stretto::callbacks {

enum class ClockUnit : uint8_t { seconds, minutes, hours, days };

std::vector<std::string> enum_names(ClockUnit);

struct SpeedMonitorOptions {
  int64_t window_size = 100;
  ClockUnit time_unit = ClockUnit::seconds;
  std::optional<double> flops_per_sample{};
  std::optional<double> gpu_flops_available{};

  std::vector<Option> describe();
};

/// Logs time/train, time/val and time/total; and, once the window is full,
/// throughput/{batches,samples,tokens,flops}_per_sec, the same under throughput/device/, and mfu.
/// If the model counts its own FLOPs and no peak is given, the device's peak is measured for mfu.
CallbackPtr speed_monitor(const SpeedMonitorOptions& options = {});

struct SampleAnswersOptions {
  int64_t count = 4;
  int64_t max_tokens = 64;

  std::vector<Option> describe();
};

/// Has a language model answer the first held-out conversations before and after it is trained. The
/// answers go into the run directory's answers.json, which the report shows.
CallbackPtr sample_answers(const data::TokenizerPtr& tokenizer,
                           const SampleAnswersOptions& options = {});

struct RuntimeEstimatorOptions {
  int64_t skip_batches = 1;
  ClockUnit time_unit = ClockUnit::seconds;

  std::vector<Option> describe();
};

/// Logs time/remaining_estimate, for training and the evaluations to come.
CallbackPtr runtime_estimator(const RuntimeEstimatorOptions& options = {});

/// Logs `lr-<optimizer>/group<i>`: the rate of the next batch.
CallbackPtr lr_monitor();

/// Logs memory/{current,peak}_{allocated,reserved}_mem, in 10^9 bytes, and memory/alloc_retries.
CallbackPtr memory_monitor();

struct OptimizerMonitorOptions {
  int64_t batch_log_interval = 10;
  bool log_layer_grad_norms = true;
  bool log_optimizer_metrics = true;

  std::vector<Option> describe();
};

/// Logs l2_norm/grad/global and `l2_norm/grad/<parameter>`; with any Adam, also
/// `l2_norm/{moment,param,update}/<parameter>`.
CallbackPtr optimizer_monitor(const OptimizerMonitorOptions& options = {});

/// Fails as soon as a microbatch's loss is not finite, and says where that began. It waits for the
/// device each time; without it, a GPU's run stops a few steps later and with no such hint.
CallbackPtr nan_monitor();

struct EarlyStopperOptions {
  std::string monitor{};
  std::string dataloader_label{};
  Comparison comp = Comparison::automatic;
  double min_delta = 0;
  Time patience = "1ep";

  std::vector<Option> describe();
};

/// Stops once the time since a metric's best exceeds the patience. The fit ends with the weights
/// that were best, if the metric is an evaluator's.
CallbackPtr early_stopper(const EarlyStopperOptions& options);

struct ThresholdStopperOptions {
  std::string monitor{};
  std::string dataloader_label{};
  double threshold = 0;
  Comparison comp = Comparison::automatic;
  bool stop_on_batch = false;

  std::vector<Option> describe();
};

/// Stops once a metric is past the threshold.
CallbackPtr threshold_stopper(const ThresholdStopperOptions& options);

struct ExportForInferenceOptions {
  std::string save_format = "onnx";
  std::string save_path = "model.onnx";
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  Batch sample_input{};  ///< By default the first samples of the data.

  std::vector<Option> describe();
};

/// Writes the model that a fit leaves as `Predictor::export_onnx` does. A model that cannot be
/// exported is refused when the fit starts.
CallbackPtr export_for_inference(const ExportForInferenceOptions& options = {});

}  // namespace stretto::callbacks

#pragma GCC visibility pop
