#pragma once

#include <filesystem>
#include <vector>

namespace stretto {

/// Keeps other processes and trainers out of a directory. The kernel holds the lock, so it ends
/// with the process however that ends.
class DirectoryLock {
 public:
  static constexpr const char* file_name = ".lock";

  /// Creates the directory if need be. Throws a UsageError if it is taken or cannot be written.
  /// A process that has just been killed holds its lock until its memory is freed, hence the wait.
  DirectoryLock(const std::filesystem::path& directory, double seconds_to_wait);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  /// Also removes the directories that it created, if nothing was put in them.
  ~DirectoryLock();

 private:
  bool try_to_take();

  std::filesystem::path path_;
  std::vector<std::filesystem::path> created_;
  int descriptor_ = -1;
};

}  // namespace stretto
