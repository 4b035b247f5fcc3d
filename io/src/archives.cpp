#include "io/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "core/check.h"
#include "core/files.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

constexpr int64_t largest_file = int64_t{1} << 30;
constexpr int64_t largest_archive = 4 * largest_file;
constexpr size_t block_bytes = 1 << 18;

/// A file's bytes, inflated if it is gzip. libarchive could do that, but ignores gzip's checksum.
class GzipStream {
 public:
  GzipStream(const fs::path& path, int64_t limit)
      : file_(gzopen(path.c_str(), "rb"), gzclose), block_(block_bytes), limit_(limit) {
    require<UsageError>(file_ != nullptr, "cannot open {}: {}", path.string(),
                        std::generic_category().message(errno));
  }

  /// As libarchive wants it: the size of the next block, 0 at the end, or -1 with `fault` set.
  static la_ssize_t read(archive* /*reader*/, void* stream, const void** data) {
    auto& self = *static_cast<GzipStream*>(stream);
    const int count = gzread(self.file_.get(), self.block_.data(), block_bytes);
    int status = Z_OK;
    gzerror(self.file_.get(), &status);
    self.total_ += count;
    *data = self.block_.data();
    if (status == Z_OK && self.total_ <= self.limit_) return count;
    self.fault = status == Z_DATA_ERROR ? "its gzip data or checksum is wrong" : "it ends too soon";
    if (status == Z_OK) self.fault = "it unpacks to more than 4 GiB";
    return -1;
  }

  const char* fault = nullptr;

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> block_;
  int64_t limit_;
  int64_t total_ = 0;
};

class Archive {
 public:
  enum class Kind : uint8_t { single_file, collection };

  Archive(const fs::path& path, Kind kind)
      : name_(path.string()),
        stream_(path, kind == Kind::collection ? largest_archive : INT64_MAX),
        reader_(archive_read_new(), archive_read_free) {
    // Only those that the library handles itself; for some others it would start a program.
    for (const auto support : {archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                               archive_read_support_filter_zstd}) {
      support(reader_.get());
    }
    if (kind == Kind::single_file) {
      archive_read_support_format_raw(reader_.get());
    } else {
      archive_read_support_format_tar(reader_.get());
      archive_read_support_format_zip(reader_.get());
    }
    check(archive_read_open(reader_.get(), &stream_, nullptr, GzipStream::read, nullptr) ==
          ARCHIVE_OK);
  }

  /// Moves to the next member. Returns false after the last.
  bool next() {
    const int status = archive_read_next_header(reader_.get(), &entry_);
    check(status >= ARCHIVE_WARN);
    return status != ARCHIVE_EOF;
  }

  /// Reads what is left, since the checksum comes last.
  void finish() {
    const void* ignored = nullptr;
    while (const la_ssize_t count = GzipStream::read(reader_.get(), &stream_, &ignored)) {
      check(count > 0);
    }
  }

  std::string member_name() const {
    const char* name = archive_entry_pathname(entry_);
    return name != nullptr ? name : "";
  }

  int64_t read_some(void* destination, int64_t bytes) {
    int64_t done = 0;
    for (la_ssize_t count = 1; count > 0 && done < bytes; done += count) {
      count =
          archive_read_data(reader_.get(), static_cast<char*>(destination) + done, bytes - done);
      check(count >= 0);
    }
    return done;
  }

  /// Room is made for `likely_bytes`, which costs nothing until it is used, and spares regrowing.
  std::string read_member(int64_t likely_bytes = 0) {
    require(archive_entry_size(entry_) <= largest_file,
            "{} holds a file of {} bytes, and the limit is {}", name_, archive_entry_size(entry_),
            largest_file);
    std::string bytes;
    bytes.reserve(std::clamp<int64_t>(std::max<int64_t>(likely_bytes, archive_entry_size(entry_)),
                                      0, largest_file / 4));
    std::vector<char> block(block_bytes);
    while (const int64_t count = read_some(block.data(), block_bytes)) {
      require(std::ssize(bytes) + count <= largest_file,
              "{} unpacks to more than the limit of {} bytes", name_, largest_file);
      bytes.append(block.data(), count);
    }
    return bytes;
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    const char* reason =
        stream_.fault != nullptr ? stream_.fault : archive_error_string(reader_.get());
    fail("cannot read {}, which may be truncated or damaged: {}", name_,
         reason != nullptr ? reason : "no reason given");
  }

  std::string name_;
  GzipStream stream_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  archive_entry* entry_ = nullptr;
};

}  // namespace

FileContent read_maybe_compressed(const fs::path& path) {
  const int64_t size = File(path, "rb").size();
  require(size > 0, "{} is empty", path.string());
  Archive archive(path, Archive::Kind::single_file);
  return {path.string(), archive.next() ? archive.read_member(8 * size) : ""};
}

std::function<int64_t(void*, int64_t)> stream_compressed(const fs::path& path) {
  const auto archive = std::make_shared<Archive>(path, Archive::Kind::single_file);
  require(archive->next(), "{} is empty", path.string());
  return [archive](void* destination, int64_t bytes) {
    return archive->read_some(destination, bytes);
  };
}

std::map<std::string, FileContent> read_archive_members(const fs::path& path,
                                                        const std::vector<std::string>& names) {
  std::map<std::string, FileContent> found;
  Archive archive(path, Archive::Kind::collection);
  while (archive.next()) {
    const std::string name = fs::path(archive.member_name()).filename().string();
    if (std::ranges::find(names, name) == names.end()) continue;
    found[name] = {fmt::format("{} in {}", name, path.string()), archive.read_member()};
  }
  archive.finish();
  return found;
}

}  // namespace stretto::data
