#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "stretto/trainer/trainer.h"

#pragma GCC visibility push(default)

namespace stretto {

/// What a host grants.
struct Budget {
  /// How much the process's resident memory may grow by. By default there is no limit.
  std::optional<int64_t> memory_bytes{};
  int threads = 1;
};

/// Trains within a budget, and only while its host lets it.
///
///     GuestTrainer guest([] { return my_trainer_options(); }, {.memory_bytes = 500 << 20});
///     while (guest.run_for(50ms)) draw_frame();
///
/// It cuts microbatches and checkpoints activations until a step fits. For one budget the result
/// has the same bits however the time is sliced, and however often the run is resumed.
///
/// The work, with `make_options` and all callbacks, runs on a thread of its own, and only during
/// the calls below. One thread at a time may make those, but any may call `interrupt`.
class GuestTrainer {
 public:
  /// A budget that is too small for one sample is an OutOfMemory that says what it would take.
  GuestTrainer(const std::function<TrainerOptions()>& make_options, const Budget& budget);
  GuestTrainer(GuestTrainer&& other) noexcept;
  GuestTrainer& operator=(GuestTrainer&& other) noexcept;
  /// Ends the present batch, and saves a checkpoint if there is a `save_folder`.
  ~GuestTrainer();

  // These two return whether there is more to do.
  /// Returns with the first kernel that ends after the slice, even within a microbatch.
  bool run_for(std::chrono::duration<double> slice);
  /// Goes on to the end of a batch.
  bool step();
  /// Has the present call of those two return at once, or else the next.
  void interrupt();

  /// Ends the present batch, and saves a checkpoint in the `save_folder`.
  void save();
  /// Ends the present batch, and calls `action` on the trainer's thread.
  void between_batches(const std::function<void(Trainer&)>& action);

  const State& state() const;
  /// The latest value of each key that has been logged, such as "loss/train/total".
  const MetricValues& logged() const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
