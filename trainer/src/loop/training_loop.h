#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "loop/batch_trainer.h"
#include "loop/divergence_check.h"
#include "loop/evaluation_schedule.h"
#include "loop/pausing.h"
#include "loop/saving.h"
#include "loop/training_clock.h"
#include "profiler/profiler.h"
#include "trainer/run.h"

namespace stretto {

/// One fit, from fit_start to the checkpoint after its last evaluation.
///
/// It can stop in two places: between two batches, and within an evaluation. The state and the
/// Progress say enough to continue from either, and checkpoints are made nowhere else.
class TrainingLoop {
 public:
  /// `saver` is null without a `save_folder`, and on the ranks after the first.
  TrainingLoop(Run& run, CheckpointSaver* saver);

  enum class Extent : uint8_t { no_batch, one_batch, to_the_end };

  /// Returns true if the fit is only suspended, so that `run` may be called again.
  bool run(Extent extent, std::stop_token stop);
  /// Ends a suspended fit. A new loop can continue from there.
  void close_on_all_ranks();
  /// The same after a failure, when the other ranks cannot be waited for.
  void close();
  std::stop_token stop_token() const { return pausing_.stop_token(); }

 private:
  bool train(Extent extent);
  void start_epoch_if_new();
  bool fetch_batch();
  void train_batch();
  void end_epoch_if_complete();
  void end_fit();
  void end(Event event);
  void finish_pending_event();
  void run_due_evaluations();
  void save(bool is_for_pause);
  void wait_for_device();

  void start();
  void suspend();
  void resume();

  Run& run_;
  Engine& engine_;
  State& state_;
  Progress& progress_;

  Pausing pausing_{run_};
  Saving saving_;
  EvaluationSchedule evaluations_{run_};
  DivergenceCheck divergence_{state_};
  TrainingClock clock_{state_};
  BatchTrainer batch_trainer_{run_, divergence_};
  std::unique_ptr<Profiler> profiler_;

  bool has_started_ = false;
  std::optional<nn::ModeScope> modes_when_suspended_;
  Timestamp last_end_;  // At the last batch_end, epoch_end or iteration_end.
  int64_t batch_samples_ = 0;
  int64_t batch_tokens_ = 0;
};

}  // namespace stretto
