#include "io/compression.h"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <exception>
#include <map>
#include <memory>

#include "core/check.h"
#include "core/files.h"
#include "io/archives.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

struct Codec {
  int (*add_filter)(archive*);
  const char* level;  ///< Low, as weights hardly compress however long it takes.
};

const std::map<std::string, Codec> codecs{{".gz", {archive_write_add_filter_gzip, "1"}},
                                          {".bz2", {archive_write_add_filter_bzip2, "9"}},
                                          {".xz", {archive_write_add_filter_xz, "1"}},
                                          {".lzma", {archive_write_add_filter_xz, "1"}},
                                          {".zst", {archive_write_add_filter_zstd, "3"}}};

class Compressor {
 public:
  Compressor(const Codec& codec, const ByteSink& sink) : sink_(sink) {
    // Anything but OK from a filter means that the library would start a program for it.
    check(codec.add_filter(writer_.get()));
    check(
        archive_write_set_filter_option(writer_.get(), nullptr, "compression-level", codec.level));
    check(archive_write_set_format_raw(writer_.get()));
    check(archive_write_set_bytes_per_block(writer_.get(), 0));  // No padding after the end.
    check(archive_write_open(writer_.get(), this, nullptr, pass_on, nullptr));
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    check(archive_write_header(writer_.get(), entry.get()));
  }

  void write(std::string_view bytes) {
    constexpr size_t piece_bytes = 1 << 24;
    for (size_t at = 0; at < bytes.size(); at += piece_bytes) {
      const std::string_view piece = bytes.substr(at, piece_bytes);
      check(archive_write_data(writer_.get(), piece.data(), piece.size()) == std::ssize(piece)
                ? ARCHIVE_OK
                : ARCHIVE_FATAL);
    }
  }

  void finish() { check(archive_write_close(writer_.get())); }

 private:
  /// Reports success even so, since the library leaks its buffers after a failure.
  static la_ssize_t pass_on(archive* /*writer*/, void* compressor, const void* data, size_t bytes) {
    auto& self = *static_cast<Compressor*>(compressor);
    try {
      if (!self.failure_) self.sink_({static_cast<const char*>(data), bytes});
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return static_cast<la_ssize_t>(bytes);
  }

  void check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    const char* reason = archive_error_string(writer_.get());
    require(status == ARCHIVE_OK, "cannot compress: {}",
            reason != nullptr ? reason : "no reason given");
  }

  const ByteSink& sink_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> writer_{archive_write_new(), archive_write_free};
};

}  // namespace

ByteSource open_unpacked(const fs::path& path) {
  const auto file = std::make_shared<File>(path, "rb");
  std::array<char, 9> start{};
  file->read_some(start.data(), start.size());
  const std::string_view magic(start.data(), start.size());
  // The length of a safetensors header may begin like one of these, but a brace follows it.
  const bool is_safetensors = magic.ends_with(std::string_view("\0\0\0\0{", 5));
  for (const char* known : {"\x1F\x8B", "BZh",
                            "\xFD"
                            "7zXZ",
                            "\x28\xB5\x2F\xFD"}) {
    if (magic.starts_with(known) && !is_safetensors) return {stream_compressed(expand_home(path))};
  }
  file->seek(0);
  return {[file](void* to, int64_t bytes) { return file->read_some(to, bytes); }, file->size()};
}

bool names_compressed_file(const fs::path& path) {
  return codecs.contains(path.extension().string());
}

void compress_by_name(const fs::path& name, const std::function<void(const ByteSink&)>& produce,
                      const ByteSink& sink) {
  if (!names_compressed_file(name)) return produce(sink);
  Compressor compressor(codecs.at(name.extension().string()), sink);
  produce([&](std::string_view bytes) { compressor.write(bytes); });
  compressor.finish();
}

void write_compressed(const fs::path& path, const std::function<void(const ByteSink&)>& produce) {
  AtomicFile file(path);
  compress_by_name(path, produce, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace stretto::data
