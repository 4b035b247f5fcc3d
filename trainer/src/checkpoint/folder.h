#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/spill_file.h"
#include "monitored_metric.h"
#include "trainer/checkpoint/snapshot.h"
#include "trainer/checkpoint/store.h"

namespace stretto {

/// The checkpoints in `save_folder`. They are listed from their own headers, so there is no index
/// that a kill could leave stale. A file that was renamed after saving is treated as a user's copy,
/// and is never deleted. Nothing else may change the folder.
class CheckpointFolder {
 public:
  struct Entry {
    std::filesystem::path path;
    CheckpointLabel label;
  };
  struct Found {
    std::filesystem::path path;
    Checkpoint checkpoint;
  };
  /// Which run's checkpoints to manage, and which of them to keep.
  struct Policy {
    std::string run_id;
    std::optional<MonitoredMetric> metric;
    std::string latest_name;
    std::string best_name;
    int64_t most_kept;
    int64_t scored_since;
  };

  CheckpointFolder(CheckpointStore& store, const TrainerOptions& options, const State& state);

  /// The path, name and serial number of the next checkpoint.
  Entry next_entry(const State& state) const;
  const std::filesystem::path& path() const { return path_; }
  /// The file name pattern for the other ranks' parts, chosen so that none overwrites a part of an
  /// earlier checkpoint.
  std::string filename_for_parts(const CheckpointLabel& label) const;
  /// A suffix that tells apart the bookkeeping files of runs that share the folder; else empty.
  std::string owner_suffix() const;
  /// Null if the run has saved none.
  const CheckpointLabel* last_of(const std::string& run_id) const;
  const Entry* best(const Policy& policy) const;

  /// The latest undamaged checkpoint. Damaged ones are set aside; if all are damaged, that is an
  /// error. With `spill`, it is mapped.
  std::optional<Found> last_valid(SpillFile* spill);
  // Each throws a UsageError if the coming saves might replace a file.
  void check_nothing_is_ahead(const State& state) const;
  void check_best_name_is_free(const Policy& policy) const;

  /// Deletes the parts that an interrupted save left behind.
  void remove_stray_parts(const std::string& run_id);
  void add(const Entry& entry, const Checkpoint& checkpoint);
  /// Makes `best_name` refer to the best checkpoint.
  void link_best(const Policy& policy);
  /// Updates the links to the best and the latest checkpoints, and deletes those that the policy
  /// does not keep.
  void prune(const Policy& policy);

 private:
  struct Unreadable {
    std::filesystem::path path;
    std::string reason;
    bool is_damaged;
  };

  void examine(const std::filesystem::path& file, const std::string& glob);
  std::string name_of(const std::filesystem::path& file) const;
  bool is_original(const Entry& entry) const { return name_of(entry.path) == entry.label.name; }
  bool is_to_resume_from(const Entry& entry) const;
  Checkpoint read_whole(const std::filesystem::path& file, SpillFile* spill);
  void remove_spare_parts();
  void link_latest(const std::filesystem::path& file, const std::string& name);

  CheckpointStore& store_;
  std::filesystem::path path_;
  std::string suffix_;  // Of the compression.
  std::string filename_;
  std::string best_name_;
  std::optional<std::string> only_run_name_;  // If names tell apart runs that share the folder.
  bool can_link_ = true;
  std::vector<Entry> entries_;  // In the order of their saving.
  std::vector<Unreadable> unreadable_;
  bool has_damaged_ = false;
  std::map<std::string, std::string> found_parts_;  // Each part's label, by file name.
  std::set<std::string> parts_;                     // Of all entries, deleted ones included.
};

}  // namespace stretto
