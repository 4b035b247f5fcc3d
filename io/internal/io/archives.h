#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stretto::data {

/// A file's bytes, with the name by which messages should call it.
struct FileContent {
  std::string origin;
  std::string bytes;
};

/// Reads a file, decompressing it if need be. Neither function returns more than 1 GiB for one
/// file.
FileContent read_maybe_compressed(const std::filesystem::path& path);

/// Reads a compressed file of any size piece by piece. A piece is short only at the end.
std::function<int64_t(void* destination, int64_t bytes)> stream_compressed(
    const std::filesystem::path& path);

/// Those of `names` that a tar or zip archive holds, in any folder. Nothing is written to disk.
std::map<std::string, FileContent> read_archive_members(const std::filesystem::path& path,
                                                        const std::vector<std::string>& names);

}  // namespace stretto::data
