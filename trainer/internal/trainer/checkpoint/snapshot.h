#pragma once

#include "trainer/checkpoint/file.h"
#include "trainer/run.h"

namespace stretto {

/// What a folder knows of a checkpoint from its header.
struct CheckpointLabel {
  bool resumes = false;       ///< It has more than the weights.
  int64_t serial = 0;         ///< Counts the saves in its folder.
  std::string name{};         ///< Its file name, without a compression suffix.
  bool is_permanent = false;  ///< It was saved while all were being kept.
  std::string run_id{};
  std::string run_name{};
  int64_t batch = 0;
  std::string score_name{};
  std::optional<double> score{};
  int64_t scored_since = 0;  ///< As in Progress.
  /// The root mean square of the parameters, in the last checkpoint that had not diverged.
  std::optional<double> sound_magnitude{};
  bool has_diverged = false;         ///< They are ten times as large as that.
  std::vector<std::string> parts{};  ///< The other ranks' files, by their names in the folder.

  void persist(const StateArchive& archive);
};

// These copy this rank's state to the host, so that training can continue while it is written.
Checkpoint snapshot_of_weights(Run& run);
Checkpoint snapshot_of_run(Run& run);
// These last only until training goes on. Any thread may read the second.
Checkpoint view_of_weights(Run& run);
Checkpoint view_of_optimizer(Run& run);

/// `all` has one for each rank.
void save_other_generators(std::vector<Generator> all, Checkpoint& checkpoint);

/// Loads all but the model, which must fit already. Every rank must call it.
void restore_run(Run& run, Checkpoint& checkpoint);

/// A run's origin is its id, its name and the positions in its logs. A run that is killed before
/// its first checkpoint restarts from there.
void persist_origin(Run& run, const StateArchive& archive);

/// The model's weights as they are saved, after the algorithms' `export_weights`. They are views.
StateDict exported_weights(const Run& run);

}  // namespace stretto
