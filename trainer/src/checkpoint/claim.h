#pragma once

#include "trainer/checkpoint/store.h"

namespace stretto {

/// Stands in for a lock on a folder in a store, which has none: a small file names the run and the
/// process that may save there. Nothing shows whether a process has died, so a later one of the
/// same run takes over, and the earlier one stops at its next save.
class FolderClaim {
 public:
  /// Throws a UsageError if another run has the folder, unless `overrides`.
  FolderClaim(CheckpointStore& store, CheckpointStore::Path file, const std::string& run_id,
              bool overrides);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

  /// Throws if another process has taken over.
  void confirm();

 private:
  std::map<std::string, std::string> owner();

  CheckpointStore& store_;
  CheckpointStore::Path file_;
  std::string process_;
  bool is_held_ = true;
};

}  // namespace stretto
