#include "core/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fcntl.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/check.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

std::string last_error() { return std::generic_category().message(errno); }

bool is_wrong_path(int fault) {
  return fault == ENOENT || fault == ENOTDIR || fault == EACCES || fault == EPERM ||
         fault == ELOOP || fault == ENAMETOOLONG || fault == ENXIO;
}

fs::path partial_name(const fs::path& path) {
  static std::atomic<int> count = 0;
  make_directories(path.parent_path());
  return fmt::format("{}.{}-{}{}", path.string(), getpid(), count++, partial_suffix);
}

}  // namespace

fs::path expand_home(const fs::path& path) {
  const std::string& text = path.native();
  const char* home = std::getenv("HOME");
  if (home == nullptr || (text != "~" && !text.starts_with("~/"))) return path;
  return home + text.substr(1);
}

File::File(const fs::path& path, const char* mode)
    : name_(expand_home(path).string()), file_(std::fopen(name_.c_str(), mode)) {
  if (mode[0] != 'r') {
    check(file_ != nullptr, "create");
    return;
  }
  if (file_ == nullptr && is_wrong_path(errno))
    fail<UsageError>("cannot open {}: {}", name_, last_error());
  check(file_ != nullptr, "open");
  struct stat status{};
  check(fstat(fileno(file_.get()), &status) == 0, "examine");
  require<UsageError>(!S_ISDIR(status.st_mode), "cannot open {}: it is a directory", name_);
}

void File::check(bool succeeded, std::string_view action) const {
  if (!succeeded) fail<IoError>("cannot {} {}: {}", action, name_, last_error());
}

int64_t File::size() const {
  struct stat status{};
  check(fstat(fileno(file_.get()), &status) == 0, "examine");
  return status.st_size;
}

void File::seek(int64_t position) { check(fseeko(file_.get(), position, SEEK_SET) == 0, "read"); }

int64_t File::read_some(void* destination, int64_t bytes) {
  if (bytes == 0) return 0;
  const size_t count = std::fread(destination, 1, bytes, file_.get());
  check(std::ferror(file_.get()) == 0, "read");
  return static_cast<int64_t>(count);
}

void File::read(void* destination, int64_t bytes) {
  require(read_some(destination, bytes) == bytes, "{} ends too soon", name_);
}

void File::write(std::string_view bytes) {
  if (bytes.empty()) return;
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size(), "write");
}

void File::flush() { check(std::fflush(file_.get()) == 0, "write"); }

void File::sync() {
  flush();
  check(fsync(fileno(file_.get())) == 0, "write");
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(expand_home(path)), partial_(partial_name(path_)), file_(partial_, "wb") {}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(partial_, ignored);
}

void AtomicFile::commit() {
  file_.sync();
  std::error_code error;
  fs::rename(partial_, path_, error);
  require(!error, "cannot write {}: {}", path_.string(), error.message());
  sync_path(fs::absolute(path_).parent_path());
}

bool is_partial(const fs::path& path) { return path.extension() == partial_suffix; }

void replace_atomically(const fs::path& path, const std::function<void(const fs::path&)>& create) {
  const fs::path partial = partial_name(path);
  std::error_code ignored;
  try {
    create(partial);
    fs::rename(partial, path);
  } catch (const fs::filesystem_error& error) {
    fs::remove(partial, ignored);
    fail("cannot write {}: {}", path.string(), error.code().message());
  }
  fs::remove(partial, ignored);  // Renaming leaves both names if they are links to one file.
}

void sync_path(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  const int fault = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  // Other faults mean only that this kind of file cannot be flushed.
  require(fault != EIO && fault != ENOSPC && fault != EDQUOT, "cannot write {}: {}", path.string(),
          std::generic_category().message(fault));
}

std::string read_file(const fs::path& path, int64_t limit) {
  File file(path, "rb");
  std::error_code has_no_size;
  const uintmax_t size = fs::file_size(path, has_no_size);
  const auto check = [&](uintmax_t bytes) {
    require<UsageError>(std::cmp_less_equal(bytes, limit),
                        "{} is longer than the limit of {} bytes", path.string(), limit);
  };
  if (!has_no_size) check(size);
  std::string content(has_no_size ? 0 : size, '\0');
  content.resize(file.read_some(content.data(), std::ssize(content)));
  std::array<char, 16384> block{};
  while (const int64_t count = file.read_some(block.data(), block.size())) {
    content.append(block.data(), count);
    check(content.size());
  }
  return content;
}

void write_file(const fs::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

void make_directories(const fs::path& path) {
  if (path.empty()) return;
  // The file system would make a folder named "s3:". The rest of the URI may be secret.
  for (const fs::path& step : path) {
    const std::string name = step.string();
    require<UsageError>(
        !name.ends_with(':') ||
            name.find_first_not_of("abcdefghijklmnopqrstuvwxyz3") != name.size() - 1 ||
            fs::exists(path),
        "cannot write to the URI {}//...; name a path on the disk", name);
  }
  std::error_code error;
  fs::create_directories(path, error);
  require<UsageError>(!error, "cannot create the directory {}: {}", path.string(), error.message());
}

}  // namespace stretto
