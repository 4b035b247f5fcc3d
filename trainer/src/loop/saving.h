#pragma once

#include "checkpoint/saver.h"
#include "trainer/run.h"

namespace stretto {

/// When and how a fit saves checkpoints. Only the first rank has a saver, but all take part.
class Saving {
 public:
  /// `saver` is null without a `save_folder`, and on the ranks after the first.
  Saving(Run& run, CheckpointSaver* saver) : run_(run), saver_(saver) {}

  /// Before the fit logs anything.
  void start();
  /// Makes a save due if the save interval has passed since `before`.
  void schedule(Event event, const Timestamp& before);
  /// After an evaluation: keeps the weights, or makes a save due, if its score is the best yet.
  void record_score(const std::string& label);
  bool is_due() const { return run_.progress.save_is_due; }

  /// Copies the run, and writes the copy in the background. Every rank must call it.
  void save(bool is_for_pause);
  /// Throws if the last write has failed.
  void report_failure();
  /// Waits for the last write. Every rank must call it.
  void wait();
  /// Waits for it on this rank alone, and releases the folder.
  void finish();

 private:
  Run& run_;
  CheckpointSaver* saver_;
};

}  // namespace stretto
