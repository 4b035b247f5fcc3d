#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tasks/metric_set.h"
#include "trainer/engine.h"

namespace stretto {

/// What a step leaves on the device.
struct StepResult {
  std::map<std::string, Tensor> losses{};   ///< "total", and any parts.
  std::map<std::string, Tensor> metrics{};  ///< With `compute_training_metrics`.
  int64_t microbatch_size = 0;
  bool has_updated_weights = false;
};

/// The work on the state's batch. It reads nothing from the device, so that it can be captured.
class TrainingStep {
 public:
  TrainingStep(Engine& engine, const TrainerOptions& options)
      : engine_(engine), state_(engine.state()), metrics_(options.metrics), options_(options) {}

  /// The coming batches only stand in for ones that this rank lacks, and have no weight.
  void set_standing_in(bool stands_in) { stands_in_ = stands_in; }

  /// From before_train_batch to after_train_batch.
  StepResult compute_gradients();
  void update_weights(const StepResult& result);

  /// What keeps the step from being captured, in words; empty if nothing does.
  std::string obstacle_to_capture() const;

 private:
  struct Microbatch {
    Batch batch;
    double share;  ///< Of the mean rank's batch, unless that is in the next.
    Tensor share_on_device;
    bool counts;
  };

  StepResult run_pass();
  std::vector<Microbatch> plan_microbatches(int64_t size) const;
  void weigh_by_model(std::vector<Microbatch>& microbatches) const;
  int64_t most_in_microbatch(int64_t size) const;
  int64_t weight_of(const Batch& batch) const;
  bool averages_with(DdpSyncStrategy strategy) const;
  void train_microbatch(const Microbatch& microbatch, bool is_last, StepResult& result);
  std::map<std::string, Tensor> compute_loss();
  void finish_gradients();

  Engine& engine_;
  State& state_;
  Metrics metrics_;
  const TrainerOptions& options_;
  bool stands_in_ = false;
};

}  // namespace stretto
