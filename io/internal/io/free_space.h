#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace stretto::data {

struct DiskSpace {
  int64_t capacity = INT64_MAX;
  int64_t available = INT64_MAX;
};

/// Of the disk that holds `path`, or would. One that does not say is taken to be endless.
DiskSpace disk_space(const std::filesystem::path& path);
/// `disk_space`, or what stands in for it.
using MeasureDisk = std::function<DiskSpace(const std::filesystem::path&)>;

/// Refuses a download that its disk cannot hold, before it has filled that.
class DownloadRoom {
 public:
  /// `action` is such as "download s3://bucket/key", and has no secret.
  DownloadRoom(std::string action, std::filesystem::path file)
      : action_(std::move(action)), file_(std::move(file)) {}

  /// Call it before each piece is written, with the whole size as it was declared, or else -1.
  void admit(int64_t piece_bytes, int64_t declared_bytes);

 private:
  std::string action_;
  std::filesystem::path file_;
  int64_t received_ = 0;
  int64_t admitted_ = 0;
};

}  // namespace stretto::data
