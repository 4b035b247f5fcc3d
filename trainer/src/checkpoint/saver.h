#pragma once

#include <filesystem>
#include <future>
#include <optional>
#include <set>

#include "checkpoint/claim.h"
#include "checkpoint/folder.h"

namespace stretto {

/// Copies the run on the training thread, and writes the copy on another. One is written at a time.
class CheckpointSaver {
 public:
  CheckpointSaver(Run& run, std::unique_ptr<CheckpointStore> store);

  /// Do not use it while a checkpoint is being written.
  CheckpointFolder& folder() { return folder_; }

  /// Restores the id, name and log positions of a run that was killed before its first checkpoint.
  void restore_origin();
  /// Before a fit logs anything.
  void start();
  void prune();
  /// The checkpoint with the best score, if there is one. Not while one is being written.
  std::optional<Checkpoint> read_best();
  /// Releases the claim on a remote folder, so that another run may use it.
  void release() { claim_.reset(); }

  bool is_due(Event event, const Timestamp& before) const;
  /// After an evaluation: notes the score, and makes a save due if it is the best yet.
  void record_score(const std::string& label);

  /// A checkpoint for a pause is always complete and always kept, whatever the options say.
  void save(bool is_for_pause);
  /// The other ranks call this while the first calls `save`.
  static void join_save(Run& run, bool is_for_pause);
  /// Throws if the last save has failed.
  void report_failure();
  /// Waits for the last save, and throws if it failed.
  void wait();
  const std::future<void>& writing() const { return writing_; }
  /// After a fit that has finished.
  void remove_origin();

 private:
  CheckpointFolder::Policy policy() const;
  void note_parameters();
  void write(CheckpointFolder::Entry entry, Checkpoint checkpoint,
             const CheckpointFolder::Policy& policy);
  std::filesystem::path origin_path() const {
    return folder_.path() / (".origin" + folder_.owner_suffix());
  }

  Run& run_;
  std::unique_ptr<CheckpointStore> store_;
  CheckpointFolder folder_;
  std::optional<FolderClaim> claim_;
  std::optional<double> sound_magnitude_;
  std::optional<double> best_score_;
  bool has_saved_ = false;
  bool may_have_origin_ = true;
  std::set<std::string> parameter_paths_;
  std::future<void> writing_;  // Declared last, so that it is joined first.
};

}  // namespace stretto
