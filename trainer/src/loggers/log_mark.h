#pragma once

#include <filesystem>

#include "stretto/trainer/state_archive.h"

namespace stretto {

/// A place in a file that only grows, to which it can be cut back when a run resumes.
class LogMark {
 public:
  LogMark() = default;
  /// At the file's present end.
  explicit LogMark(const std::filesystem::path& path);

  void persist(const StateArchive& archive);
  /// Changes nothing, and returns false, unless the file is the one that was marked.
  bool cut_back(const std::filesystem::path& path) const;

 private:
  int64_t bytes_ = -1;
  int64_t checksum_ = 0;  // Of the last few thousand.
};

}  // namespace stretto
