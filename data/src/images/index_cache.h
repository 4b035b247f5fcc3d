#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace stretto::data {

/// What it took reading a file to learn.
struct FileFacts {
  std::string stamp{};         ///< Its size and times then.
  uint64_t digest = 0;         ///< Zero if it is not known.
  int64_t decoded_within = 0;  ///< The `max_pixels` with which it was found sound, or zero.

  bool operator==(const FileFacts&) const = default;
};

/// Keeps the facts of one folder's files between runs. It only saves time, so no fault in it is an
/// error.
class IndexCache {
 public:
  using Facts = std::map<std::string, FileFacts>;

  /// `directory` is the option `index_cache`.
  IndexCache(std::filesystem::path root, const std::string& directory);

  /// Empty, if it is missing or damaged.
  Facts load() const;
  void save(const Facts& facts) const;

 private:
  std::string header() const;

  std::filesystem::path root_;
  std::filesystem::path file_;  // Empty if there is to be none.
};

}  // namespace stretto::data
