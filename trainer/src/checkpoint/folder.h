#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/snapshot.h"
#include "monitored_metric.h"

namespace stretto {

/// The checkpoints in `save_folder`. It knows them from their own headers, so no index can
/// disagree with the files, whenever a run was killed. The caller holds the folder's lock.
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
  /// What `tidy` keeps.
  struct Policy {
    std::string run_id;
    std::optional<MonitoredMetric> metric;
  };

  CheckpointFolder(std::filesystem::path path, const TrainerOptions& options, const State& state);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path file_for(const State& state) const;
  int64_t next_serial() const { return entries_.empty() ? 1 : entries_.back().label.serial + 1; }
  const Entry* best(const Policy& policy) const;

  /// The last checkpoint that is sound. Damaged ones are set aside, unless none is sound: that is
  /// an error.
  std::optional<Found> last_sound();
  /// Throws a UsageError if a save after `batch` might replace a file.
  void check_nothing_is_ahead(int64_t batch) const;

  void add(const Entry& entry, const Checkpoint& checkpoint);
  /// Renews the links to the best and the latest, and deletes what is not to be kept.
  void tidy(const Policy& policy);

 private:
  struct Unreadable {
    std::filesystem::path path;
    std::string reason;
    bool is_damaged;
  };

  void scan(const std::filesystem::path& directory, int64_t depth);
  bool has_our_pattern(const std::filesystem::path& file) const;
  void link_best(const Entry& entry);
  void link_latest(const std::filesystem::path& file);

  std::filesystem::path path_;
  std::string suffix_;  // Of the compression.
  std::string filename_;
  std::string glob_;
  std::string latest_name_;
  int64_t most_kept_;
  std::vector<Entry> entries_;  // In the order of their saving.
  std::vector<Unreadable> unreadable_;
};

}  // namespace stretto
