#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/tasks/metrics.h"
#include "stretto/trainer/callback.h"
#include "stretto/trainer/loggers.h"
#include "stretto/trainer/profiler.h"
#include "stretto/trainer/state.h"
#include "stretto/trainer/train_step.h"

#pragma GCC visibility push(default)

namespace stretto {

enum class Compression : uint8_t { none, gzip, bzip2, lzma, zstd };

std::vector<std::string> enum_names(Compression);

/// When gradients are averaged over the ranks.
enum class DdpSyncStrategy : uint8_t {
  single_auto_sync,  ///< During the last microbatch's backward pass.
  multi_auto_sync,   ///< During each.
  forced_sync,       ///< After the last.
};

std::vector<std::string> enum_names(DdpSyncStrategy);

struct TrainerOptions {
  nn::ModelPtr model{};
  data::LoaderPtr train_dataloader{};
  DataSpec train_data_spec{};
  data::LoaderPtr eval_dataloader{};  ///< Shorthand for an evaluator with the label "eval".
  DataSpec eval_data_spec{};          ///< That evaluator's data spec.
  std::vector<Evaluator> evaluators{};
  std::optional<Time> max_duration{};
  optim::OptimizerPtr optimizer{};  ///< By default DecoupledSGDW, with a rate of 0.1.
  /// Several optimizers by name, instead of `optimizer`. Each has its own part of the model's
  /// parameters.
  std::map<std::string, optim::OptimizerPtr> optimizers{};
  /// Trains on one batch with `optimizers`, instead of the model's forward pass and loss.
  std::function<void(TrainStep&)> train_step{};
  optim::Scheduler scheduler{};  ///< For every group, of every optimizer, that has none of its own.
  std::vector<AlgorithmPtr> algorithms{};
  std::vector<CallbackPtr> callbacks{};
  std::vector<LoggerDestinationPtr> loggers{};
  /// By default "Accuracy" and "CrossEntropy" for a classifier, or for any model whose loss is the
  /// cross-entropy of its outputs; and else the model's "Loss".
  std::vector<MetricPtr> metrics{};
  std::optional<Device> device{};  ///< By default the best one.
  /// The ranks that train together: by default `launched_ranks()`. Each makes the same trainer and
  /// the same calls. Loaders without a `share` are divided among them, and only the first logs.
  CommunicatorPtr communicator{};
  optim::LossScalerOptions loss_scaler{};  ///< For amp_fp16.
  std::optional<ProfilerOptions> profiler{};
  /// The base of relative output paths; by default the working directory. The trainer locks it
  /// against other trainers.
  std::filesystem::path run_directory{};
  /// These are logged with the trainer's settings, and compared with a checkpoint's on resuming.
  std::map<std::string, std::string> hyperparameters{};
  /// Called between batches, during evaluation too. If it returns true, the fit saves a checkpoint,
  /// given a `save_folder`, and returns with the status `paused`. The next fit continues from
  /// there.
  std::function<bool()> should_pause{};
  When save_when{};  ///< In place of `save_interval`.

  // `describe` explains these.
  std::string run_name{};
  std::optional<int64_t> seed{};
  std::optional<Time> iteration_length{};
  double scale_schedule_ratio = 1;
  bool step_schedulers_every_batch = true;
  std::optional<CountOrAuto> device_train_microbatch_size{};
  CountOrAuto grad_accum = 1;
  std::optional<bool> even_microbatches{};
  std::optional<bool> accumulate_train_batch_on_tokens{};
  std::optional<double> grad_clip_norm{};
  int64_t train_subset_num_batches = -1;
  bool compute_training_metrics = false;

  Time eval_interval = "1ep";
  std::optional<int64_t> validate_every_n_epochs{};
  std::optional<int64_t> validate_every_n_batches{};
  int64_t eval_subset_num_batches = -1;
  std::optional<CountOrAuto> device_eval_microbatch_size{};

  std::optional<Precision> precision{};
  bool compile = false;
  bool activation_checkpointing = false;
  std::optional<bool> capture_graphs{};
  bool deterministic_mode = false;
  std::optional<bool> autotune{};
  bool direct_convolution = false;
  int64_t workspace_mib = 1024;

  std::optional<DdpSyncStrategy> ddp_sync_strategy{};
  double ddp_bucket_mib = 25;
  bool ddp_reduce_in_bf16 = false;
  bool sync_batch_norm = false;
  int64_t zero_stage = 0;
  CountOrAuto zero_replicas = 1;
  std::string deepspeed_config{};
  std::string fsdp_config{};
  double dist_timeout = 300;

  std::string save_folder{};
  Time save_interval = "1ep";
  std::string save_filename = "ep{epoch}-ba{batch}-rank{rank}.safetensors";
  std::string save_latest_filename = "latest-rank{rank}.safetensors";
  Compression save_compression = Compression::none;
  bool save_overwrite = false;
  bool save_weights_only = false;
  std::vector<std::string> save_ignore_keys{};
  int64_t save_num_checkpoints_to_keep = -1;
  std::string save_best_metric{};
  Comparison save_best_comp = Comparison::automatic;
  std::string save_best_filename = "best.safetensors";

  std::string load_path{};
  /// The uncompressed bytes of a checkpoint, instead of `load_path`.
  std::optional<std::span<const std::byte>> load_buffer{};
  bool load_weights_only = false;
  bool load_strict = true;
  std::vector<std::string> load_ignore_keys{};
  std::vector<std::string> load_exclude_algorithms{};
  int64_t load_chunk_size = 1 << 20;
  bool load_progress_bar = false;
  bool autoresume = false;
  bool resume_with_changes = false;

  std::vector<Option> describe();
};

/// Changes that hold for this fit and for later ones.
struct FitOptions {
  std::optional<Time> duration{};  ///< Train for this much longer.
  bool reset_time = false;         ///< Start the counters, and so the schedule, from zero again.
  optim::Scheduler scheduler{};
  data::LoaderPtr train_dataloader{};
  /// Holds for this call only. A stop requested from any thread acts like `should_pause`, and also
  /// interrupts a wait for data.
  std::stop_token stop_token{};
};

struct EvalOptions {
  data::LoaderPtr dataloader{};  ///< By default, each of the trainer's evaluators.
  std::optional<int64_t> subset_num_batches{};
  std::string label{};  ///< Picks one of those evaluators, or else labels the results.
  std::vector<MetricPtr> metrics{};
  DataSpec data_spec{};  ///< For `dataloader`.
};

struct PredictOptions {
  data::LoaderPtr dataloader{};  ///< By default the first evaluator's.
  int64_t subset_num_batches = -1;
  bool return_outputs = true;  ///< If not, a callback takes them at predict_after_forward.
  DataSpec data_spec{};        ///< For `dataloader`.
};

/// Runs the training loop. Construction applies the algorithms' surgery and loads any checkpoint.
///
/// The trainer has its own random generator, seeded from `seed` or else from the calling thread's.
/// So other trainers, and the thread that calls `fit`, cannot change its results.
class Trainer {
 public:
  explicit Trainer(TrainerOptions options);
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Trains until `max_duration`, evaluating and saving at each interval and at the end. A loss
  /// that is not finite is an error. With `autoresume`, a fit that the checkpoint has already
  /// finished returns at once.
  void fit(const FitOptions& options = {});
  /// Runs a fit one batch at a time, with the same events and results: `while (trainer.step()) {}`.
  /// Returns whether there is more to do. Between steps the status is `paused`, and any call that
  /// is allowed between fits is allowed; `fit()` runs the remaining batches.
  bool step();
  /// Starts a fit with options, for `step` to carry out.
  void start_fit(const FitOptions& options);
  /// Returns the first evaluator's results. The state has those of every evaluator.
  MetricValues eval(const EvalOptions& options = {});
  /// The model's outputs for each batch, on the host. Each rank gets those of its share.
  std::vector<Tensor> predict(const PredictOptions& options = {});

  // Call these between fits. A name that ends in .gz, .bz2, .xz or .zst compresses the file. Only
  // the first rank writes, but every rank must call `save_checkpoint`.
  void save_checkpoint(const std::filesystem::path& path);
  /// As nn::save_weights does, but with checksums.
  void save_weights(const std::filesystem::path& path);
  /// The weights that `save_weights` would write; under EMA, the average. They are views, which
  /// further training changes.
  StateDict weights() const;

  /// Closes the callbacks and loggers, which may wait some seconds for a server, and unlocks the
  /// directories. The state can still be read. The destructor does this too.
  void close();

  State& state();
  const State& state() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
