#include "loggers/log_mark.h"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "core/files.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

int64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  return error ? 0 : size;
}

int64_t checksum_before(const fs::path& path, int64_t end) {
  if (end == 0) return 0;
  std::vector<Bytef> bytes(std::min<int64_t>(end, 4096));
  File file(path, "rb");
  file.seek(end - std::ssize(bytes));
  file.read(bytes.data(), std::ssize(bytes));
  return static_cast<int64_t>(crc32_z(0, bytes.data(), bytes.size()));
}

}  // namespace

LogMark::LogMark(const fs::path& path)
    : bytes_(size_or_zero(path)), checksum_(checksum_before(path, bytes_)) {}

void LogMark::persist(const StateArchive& archive) {
  archive.keep("bytes", bytes_);
  archive.keep("crc32", checksum_);
}

bool LogMark::cut_back(const fs::path& path) const {
  const int64_t size = size_or_zero(path);
  if (bytes_ < 0 || size < bytes_ || checksum_before(path, bytes_) != checksum_) return false;
  std::error_code error;
  if (size > bytes_) fs::resize_file(path, bytes_, error);
  require(!error, "cannot write {}: {}", path.string(), error.message());
  return true;
}

}  // namespace stretto
