#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace stretto {

/// Replaces a leading "~" with the home directory, as a shell would have.
std::filesystem::path expand_home(const std::filesystem::path& path);

/// A file that reports each failure with its name.
class File {
 public:
  /// `mode` is fopen's. A path that leads to no file that may be read is a UsageError. Any other
  /// failure that the system reports, here or later, is an IoError.
  File(const std::filesystem::path& path, const char* mode);

  int64_t size() const;
  void seek(int64_t position);
  /// Returns how many bytes there were, which is fewer than asked only at the end.
  int64_t read_some(void* destination, int64_t bytes);
  void read(void* destination, int64_t bytes);
  void write(std::string_view bytes);
  void flush();
  /// Flushes all the way to the disk.
  void sync();

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  void check(bool succeeded, std::string_view action) const;

  std::string name_;
  std::unique_ptr<std::FILE, Closer> file_;
};

/// Written under another name, so that `path` holds either its old content or all of the new,
/// even after a loss of power.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) { file_.write(bytes); }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  File file_;
};

inline constexpr const char* partial_suffix = ".stretto-partial";
/// Whether an AtomicFile, or `replace_atomically`, gave a file this name for the time being.
bool is_partial(const std::filesystem::path& path);
/// Has `create` make a file or a link under a name of the moment, and moves that to `path`.
void replace_atomically(const std::filesystem::path& path,
                        const std::function<void(const std::filesystem::path&)>& create);
/// Flushes a file or a directory to the disk, if it exists and can be.
void sync_path(const std::filesystem::path& path);

/// All of a file or pipe, which is refused as soon as it proves longer than `limit` bytes.
std::string read_file(const std::filesystem::path& path, int64_t limit);
/// Atomically, making the directories that are missing.
void write_file(const std::filesystem::path& path, std::string_view content);
void make_directories(const std::filesystem::path& path);

}  // namespace stretto
