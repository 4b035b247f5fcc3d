#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tasks/base_weights.h"
#include "trainer/engine.h"

namespace stretto {

class CheckpointStore;

/// The loop's position, beyond what the timestamp says. It is saved in checkpoints.
struct Progress {
  int64_t fit_number = 0;         ///< Of the current or the last fit, from 1.
  Timestamp fit_origin{};         ///< When that fit began.
  std::optional<Time> planned{};  ///< Its max_duration when it began.
  bool is_complete = false;       ///< It has ended, and so has its last evaluation.
  std::string pending_event{};    ///< The event whose evaluations are still running, if any.
  std::map<std::string, bool> evaluation_is_due{};  ///< By label.
  std::map<std::string, int64_t> last_evaluated{};  ///< The batch count, by label.
  bool save_is_due = false;
  /// The last fit that reset the time or changed the data. Scores from before it are ignored.
  int64_t scored_since = 0;
  std::optional<double> score{};  ///< Of `save_best_metric`, if the current weights have one.
};

/// The parts of a checkpoint that are applied when a fit starts, since the fit may change the
/// duration or the scheduler.
struct Resumption {
  std::optional<Time> max_duration{};  ///< As callbacks had left it.
  std::vector<double> rates{};
  std::vector<double> scheduled_rates{};  ///< Unlike `rates` if a callback set those.
  int64_t fit_number = 0;
  std::vector<std::string> class_names{};  ///< Of that fit's data.
  std::map<std::string, std::string> settings{};
};

/// All that a checkpoint is made from, and loaded into.
struct Run {
  explicit Run(TrainerOptions given);

  /// The trainer's generator. While the trainer works, that is the calling thread's default one.
  Generator& generator() { return own_generator ? *own_generator : default_generator(); }
  /// The clock that the rates were last set by.
  optim::ScheduleClock rate_clock() const;
  /// The rate that the schedule now gives each group of each optimizer.
  std::vector<double> scheduled_rates() const;
  /// The settings that affect the results, as text. An unset one is empty.
  std::map<std::string, std::string> settings();

  TrainerOptions options;
  State state;
  Engine engine;
  Progress progress;
  std::optional<Generator> own_generator;
  std::optional<Resumption> resumption;
  std::string label_digest;                 ///< Of the training data, if it lists its labels.
  std::optional<Safetensors> best_weights;  ///< With their results, when nothing is saved.
  std::optional<tasks::BaseWeights> base;   ///< The frozen weights, which are not saved.
  /// Kept between saves, since a store is patient only with a server that has answered it.
  std::shared_ptr<CheckpointStore> store_for_parts;
  bool has_autoresumed = false;
  int64_t fits_begun = 0;  ///< Including those that autoresume skipped.
};

}  // namespace stretto
