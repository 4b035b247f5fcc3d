#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trainer/engine.h"

namespace stretto {

/// Where the loop stands, beyond what the timestamp says.
struct Progress {
  int64_t fit_number = 0;         ///< Of the present or the last fit, from 1.
  Timestamp fit_origin{};         ///< When that began,
  std::optional<Time> planned{};  ///< and its max_duration then.
  bool is_complete = false;       ///< It has ended, and its last evaluation too.
  std::string concluding{};       ///< The name of the event whose evaluations are under way.
  std::map<std::string, bool> evaluation_is_due{};  ///< By label.
  std::map<std::string, int64_t> last_evaluated{};  ///< By label, the batch count.
  bool save_is_due = false;
  int64_t scored_since =
      0;  ///< The last fit that started again or on other data. No score from before it counts.
  std::optional<double> score{};  ///< Of `save_best_metric`, if these very weights have one.
};

/// What a checkpoint held that only a fit can use, since it may bring a duration or a scheduler.
struct Resumption {
  std::optional<Time> max_duration{};  ///< As callbacks had left it.
  std::vector<double> rates{};
  std::vector<double> scheduled_rates{};  ///< They differ if a callback has set the rates.
  int64_t fit_number = 0;
  std::vector<std::string> class_names{};  ///< Of that fit's data.
  std::map<std::string, std::string> settings{};
};

/// All that a checkpoint is made from, and loaded into.
struct Run {
  explicit Run(TrainerOptions given);

  /// The trainer's own, wherever it is: during its work, the calling thread has it on loan.
  Generator& generator() { return own_generator ? *own_generator : default_generator(); }
  /// The clock that the rates were last set by.
  optim::ScheduleClock rate_clock() const;
  /// For each group, what its schedule gives now.
  std::vector<double> scheduled_rates() const;
  /// What decides the results, as text, which is empty for what is unset.
  std::map<std::string, std::string> settings();

  TrainerOptions options;
  State state;
  Engine engine;
  Progress progress;
  std::optional<Generator> own_generator;
  std::optional<Resumption> resumption;
  std::string label_digest;                 ///< Of the training data, if it lists its labels.
  std::optional<Safetensors> best_weights;  ///< With their results, if no save_folder has them.
  bool has_autoresumed = false;
  int64_t fits_begun = 0;  ///< By this trainer, with those that it found finished.
};

}  // namespace stretto
