#include "io/free_space.h"

#include <algorithm>

#include "core/check.h"

namespace stretto::data {
namespace fs = std::filesystem;

DiskSpace disk_space(const fs::path& path) {
  std::error_code error;
  fs::path nearest = fs::absolute(path, error);
  while (nearest.has_relative_path() && !fs::exists(nearest, error))
    nearest = nearest.parent_path();
  const fs::space_info space = fs::space(nearest, error);
  if (error || space.capacity == 0) return {};
  const auto bounded = [](uintmax_t bytes) {
    return static_cast<int64_t>(std::min<uintmax_t>(bytes, INT64_MAX));
  };
  return {bounded(space.capacity), bounded(space.available)};
}

void DownloadRoom::admit(int64_t piece_bytes, int64_t declared_bytes) {
  // One of unknown size is admitted a stretch at a time, and stops while that much is still free.
  constexpr int64_t stretch = 1 << 24;
  const int64_t before = received_;
  received_ += piece_bytes;
  if (received_ <= admitted_) return;
  const bool is_declared = declared_bytes >= received_;
  admitted_ = is_declared ? declared_bytes : received_ + stretch;
  const int64_t available = disk_space(file_).available;
  require(admitted_ - before <= available,
          "cannot {}: it has {}{} bytes, and the disk of {} has only {} free", action_,
          is_declared ? "" : "more than ", is_declared ? declared_bytes : before, file_.string(),
          available);
}

}  // namespace stretto::data
