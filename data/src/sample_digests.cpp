#include "data/sample_digests.h"

#include <numeric>
#include <utility>

#include "core/files.h"
#include "core/text.h"
#include "data/images/listing.h"
#include "images/folder_index.h"
#include "io/compression.h"
#include "io/digests.h"
#include "stretto/data/image_folder.h"

namespace stretto::data {
namespace {

// A piece at a time, since a file may be larger than the memory.
constexpr int64_t digested_piece_bytes = 1 << 16;

uint64_t as_number(const std::string& digest) {
  return std::stoull(digest.substr(0, 16), nullptr, 16);
}

/// The sum over its cells, so that neither their order nor their delimiter and quotes matter.
void visit_line(std::string line, const VisitDigest& visit, bool visits_parts) {
  std::erase(line, '"');
  for (char& letter : line) letter = letter == ';' || letter == '\t' ? ',' : letter;
  std::vector<uint64_t> cells;
  for (const std::string& cell : split(line, ',')) {
    if (const std::string_view text = trimmed(cell); !text.empty())
      cells.push_back(as_number(hex_digest("xxh64", text)));
  }
  if (cells.empty()) return;
  const uint64_t whole = std::accumulate(cells.begin(), cells.end(), uint64_t{0});
  visit(whole);
  uint64_t first = 0;
  for (const uint64_t cell : visits_parts ? cells : std::vector<uint64_t>()) {
    first += cell;
    for (const uint64_t part : {first, whole - first, whole - cell}) visit(part);
  }
}

void visit_lines(const std::filesystem::path& file, const VisitDigest& visit, bool visits_parts) {
  constexpr size_t longest = 1 << 16;  // The start of a longer line is enough to know it by.
  const ByteSource source = open_unpacked(file);
  std::string piece(digested_piece_bytes, '\0');
  std::string line;
  const auto end_line = [&] { visit_line(std::exchange(line, {}), visit, visits_parts); };
  for (int64_t count = digested_piece_bytes; count == digested_piece_bytes;) {
    count = source.read_some(piece.data(), digested_piece_bytes);
    for (const char byte : std::string_view(piece).substr(0, count)) {
      if (byte == '\n' || byte == '\r') {
        end_line();
      } else if (line.size() < longest) {
        line += byte;
      }
    }
  }
  end_line();
}

}  // namespace

uint64_t digest_of_file(const std::filesystem::path& path) {
  File file(path, "rb");
  std::string digest;
  std::string piece(digested_piece_bytes, '\0');
  for (int64_t count = digested_piece_bytes; count == digested_piece_bytes;) {
    count = file.read_some(piece.data(), digested_piece_bytes);
    digest += hex_digest("xxh128", std::string_view(piece).substr(0, count));
    digest = hex_digest("xxh128", digest);
  }
  return as_number(digest);
}

void for_each_sample_digest(const std::filesystem::path& path, bool is_text,
                            const VisitDigest& visit, bool visits_parts) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    if (is_text && fs::is_regular_file(path, ignored)) visit_lines(path, visit, visits_parts);
    return;
  }
  if (!is_text) {
    for (const fs::path& image : images_in(path)) {
      if (fs::is_regular_file(image, ignored)) visit(digest_of_file(image));
    }
    return;
  }
  for (fs::recursive_directory_iterator entry(path, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored) && !names_readable_image(entry->path())) {
      visit_lines(entry->path(), visit, visits_parts);
    }
  }
}

}  // namespace stretto::data
