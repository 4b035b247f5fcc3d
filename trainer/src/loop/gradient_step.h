#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tasks/metric_set.h"
#include "trainer/engine.h"

namespace stretto {

/// What a step minimizes: by default, the model's loss of its outputs.
struct Objective {
  std::string log_key = "loss/train/total";
  std::string part_prefix = "loss/train/";
  const TrainStep::LossesFunction* losses = nullptr;
};

/// What a step leaves on the device.
struct StepResult {
  Tensor loss{};
  /// The batch's mean of the loss, of its parts and of each named output, by their keys in the log.
  std::map<std::string, Tensor> means{};
  std::map<std::string, Tensor> metrics{};  ///< With `compute_training_metrics`.
  int64_t microbatch_size = 0;
  bool has_updated_weights = false;
};

/// One update by the state's optimizer, on the state's batch. It reads nothing from the device, so
/// that it can be captured in a graph.
class GradientStep {
 public:
  GradientStep(Engine& engine, const TrainerOptions& options)
      : engine_(engine), state_(engine.state()), metrics_(options.metrics), options_(options) {}

  /// A rank without samples runs a placeholder batch with no weight, so that its collectives match.
  void set_placeholder(bool is_placeholder) { is_placeholder_ = is_placeholder; }

  /// Says that the state's batch is the model's `bucketed` one, which cannot be cut or counted.
  void set_bucketed(bool is_bucketed) { is_bucketed_ = is_bucketed; }

  /// From before_train_batch to after_train_batch.
  StepResult compute_gradients(const Objective& objective = {});
  void update_weights(const StepResult& result);

  /// What keeps the step from being captured, in words; empty if nothing does.
  std::string obstacle_to_capture(bool has_buckets) const;
  /// The same for running the state's batch in its bucketed form.
  std::string obstacle_to_buckets() const;

 private:
  struct Microbatch {
    Batch batch;
    double share;            ///< Its weight, relative to the mean rank's whole batch.
    Tensor share_on_device;  ///< Used instead, if it is defined.
    bool counts;

    Tensor weighted(const Tensor& mean) const;
  };

  StepResult run_pass(const Objective& objective);
  std::vector<Microbatch> plan_microbatches(int64_t size) const;
  void weigh_by_model(std::vector<Microbatch>& microbatches) const;
  int64_t most_in_microbatch(int64_t size) const;
  int64_t weight_of(const Batch& batch) const;
  bool averages_with(DdpSyncStrategy strategy) const;
  void train_microbatch(const Objective& objective, const Microbatch& microbatch, bool is_last,
                        StepResult& result);
  nn::Losses compute_losses(const Objective& objective, const Batch& batch);
  void finish_gradients();

  Engine& engine_;
  State& state_;
  Metrics metrics_;
  const TrainerOptions& options_;
  std::shared_ptr<detail::CompileWarnings> compile_warnings_ = detail::new_compile_warnings();
  bool is_placeholder_ = false;
  bool is_bucketed_ = false;
};

}  // namespace stretto
