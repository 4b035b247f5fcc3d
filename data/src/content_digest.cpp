#include <algorithm>
#include <set>

#include "stretto/data/splits.h"
#include "support/check.h"
#include "support/digests.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto::data {
namespace {

/// A piece at a time, since the file may be larger than the memory.
std::string digest_of_file(const std::filesystem::path& path) {
  constexpr int64_t piece_bytes = 1 << 16;
  File file(path, "rb");
  std::string digest;
  std::string piece(piece_bytes, '\0');
  for (int64_t count = piece_bytes; count == piece_bytes;) {
    count = file.read_some(piece.data(), piece_bytes);
    digest += hex_digest("xxh128", std::string_view(piece).substr(0, count));
    digest = hex_digest("xxh128", digest);
  }
  return digest;
}

std::string digest_of_folder(const std::filesystem::path& folder,
                             std::set<std::filesystem::path> ancestors) {
  std::error_code error;
  if (!ancestors.insert(std::filesystem::canonical(folder, error)).second) return {};  // A link up.
  const std::filesystem::directory_iterator listing(folder, error);
  require<UsageError>(!error, "cannot list {}: {}", on_one_line(folder.string()), error.message());
  std::vector<std::filesystem::directory_entry> entries(begin(listing), end(listing));
  std::ranges::sort(entries);
  std::string summary;
  for (const std::filesystem::directory_entry& entry : entries) {
    const std::string name = entry.path().filename().string();
    const bool is_folder = entry.is_directory(error);
    if (name.starts_with('.') || (!is_folder && !entry.is_regular_file(error))) continue;
    summary.append(name).append("/");
    summary += is_folder ? digest_of_folder(entry, ancestors) : digest_of_file(entry);
  }
  return hex_digest("xxh128", summary);
}

}  // namespace

std::string content_digest(const std::filesystem::path& path) {
  const std::filesystem::path own = expand_home(path);
  std::error_code ignored;
  return std::filesystem::is_directory(own, ignored) ? digest_of_folder(own, {})
                                                     : digest_of_file(own);
}

}  // namespace stretto::data
