#include "images/index_cache.h"

#include <zlib.h>

#include <sstream>
#include <utility>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

// The file is a checksum, a header, and then a line for each image: its percent-encoded path and
// its facts.
namespace stretto::data {
namespace {

constexpr size_t digest_length = 8;

std::string digest_of(std::string_view text) {
  return fmt::format("{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

}  // namespace

IndexCache::IndexCache(std::filesystem::path root, const std::string& directory)
    : root_(std::move(root)) {
  if (directory == "none") return;
  const std::filesystem::path usual = environment("XDG_CACHE_HOME", "~/.cache");
  file_ = expand_home(directory.empty() ? usual / "stretto" : std::filesystem::path(directory)) /
          (digest_of(header()) + ".index");
  if (file_.native().starts_with('~')) file_.clear();  // There is no home.
}

std::string IndexCache::header() const {
  return fmt::format(" stretto image index 2 {}\n",
                     percent_encoded((root_ / "").lexically_normal().string()));
}

IndexCache::Facts IndexCache::load() const try {
  const std::string content = read_file(file_, int64_t{1} << 34);
  const std::string_view body =
      std::string_view(content).substr(std::min(digest_length, content.size()));
  if (!body.starts_with(header()) || !content.starts_with(digest_of(body))) return {};
  std::istringstream lines(std::string(body.substr(header().size())));
  Facts all;
  std::string name;
  for (FileFacts facts; lines >> name >> facts.stamp >> facts.digest >> facts.decoded_within;)
    all.emplace_hint(all.end(), percent_decoded(name), facts);
  return all;
} catch (const Error&) {
  return {};
}

void IndexCache::save(const Facts& facts) const {
  if (file_.empty()) return;
  std::string body = header();
  for (const auto& [name, own] : facts) {
    body += fmt::format("{} {} {} {}\n", percent_encoded(name, " "), own.stamp, own.digest,
                        own.decoded_within);
  }
  try {
    write_file(file_, digest_of(body) + body);
  } catch (const Error& error) {
    warn(
        "the images will be read through again by the next run ({}); set index_cache to another "
        "directory, or to none",
        error.what());
  }
}

}  // namespace stretto::data
