#pragma once

#include "trainer/checkpoint/store.h"

namespace stretto {

/// A lock on a folder in an object store: a small file that names the run and the process that may
/// save there. A dead process cannot be detected, so a later process of the same run takes over,
/// and the earlier one fails at its next save.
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
