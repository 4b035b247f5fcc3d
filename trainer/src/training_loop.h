#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "auto_microbatching.h"
#include "checkpoint/saver.h"
#include "core/stopwatch.h"
#include "profiler/profiler.h"
#include "step_graphs.h"
#include "trainer/run.h"
#include "training_step.h"

namespace stretto {

/// One fit, from fit_start to the checkpoint after its last evaluation.
///
/// It can be left in two places: at rest between two batches, and within an evaluation. The state
/// and the Progress say enough to go on from either, and checkpoints are made nowhere else.
class TrainingLoop {
 public:
  /// `saver` is null without a `save_folder`, and on the ranks after the first.
  TrainingLoop(Run& run, CheckpointSaver* saver);

  enum class Stint : uint8_t { no_batch, one_batch, to_the_end };

  /// Returns whether it has only stopped after its stint, in which case it may be run again.
  bool run(Stint stint, std::stop_token stop);
  /// Ends it instead, where it has stopped. A new loop can go on from there.
  void leave();
  /// The same on all ranks, unless one has failed.
  void leave_together();
  std::stop_token stop_token() const { return stop_; }

 private:
  struct UncheckedLoss {
    LateScalar value;
    int64_t batch;
  };

  void start();
  void pick_up();
  bool train(Stint stint);
  void put_down();
  void rest();
  void start_periods();
  bool fetch_batch();
  void train_batch();
  StepResult attempt_step();
  void end_periods();
  void end(Event event);
  void conclude();
  void agree_on_course();
  void wait_for_saver();
  void count_batch();
  double lap();

  void set_first_rates();
  void schedule();
  bool is_due(const Evaluator& evaluator, Event event) const;
  void evaluate_those_due();
  void pause_if_asked() const;
  void save(bool is_for_pause);

  void log_time();
  void log_batch(const StepResult& result);
  void log_scaler();
  void check_losses(bool wait);
  void catch_up();
  void check_weights() const;

  Run& run_;
  Engine& engine_;
  State& state_;
  Progress& progress_;
  const TrainerOptions& options_;
  CheckpointSaver* saver_;
  Communicator& ranks_;
  TrainingStep step_;
  PackedBuffers buffers_;
  std::optional<StepGraphs> graphs_;
  std::optional<AutoMicrobatching> auto_microbatching_;
  std::unique_ptr<Profiler> profiler_;

  std::stop_token stop_;
  bool has_started_ = false;
  std::optional<nn::ModeScope> modes_;  // As it was put down.
  Timestamp last_end_;                  // At the last batch_end, epoch_end or iteration_end.
  Stopwatch batch_clock_;
  int64_t fetched_samples_ = 0;
  int64_t fetched_tokens_ = 0;
  std::deque<UncheckedLoss> unchecked_losses_;
  std::deque<UncheckedLoss> unchecked_halts_;
};

}  // namespace stretto
