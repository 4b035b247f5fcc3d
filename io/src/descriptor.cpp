#include "io/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

namespace stretto::data {

std::optional<Descriptor> Descriptor::open(const std::filesystem::path& path, int flags) {
  // Opening a pipe must not wait.
  const int number = ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
  if (number < 0 && errno == ENOENT) return std::nullopt;
  Descriptor file(path, number);
  file.check(number >= 0, "open");
  require(S_ISREG(file.status().st_mode), "{} is not a file", on_one_line(path.string()));
  return file;
}

Descriptor Descriptor::create(const std::filesystem::path& path) {
  make_directories(path.parent_path());
  std::optional<Descriptor> file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!file) fail("cannot create {}: its directory has gone", on_one_line(path.string()));
  return *std::move(file);
}

Descriptor::Descriptor(Descriptor&& other) noexcept
    : path_(std::move(other.path_)), number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Descriptor::check(bool succeeded, std::string_view action) const {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, on_one_line(path_.string()), reason);
}

bool Descriptor::try_lock(Lock kind) const {
  if (flock(number_, (kind == Lock::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    check(errno == EWOULDBLOCK || errno == EINTR, "lock");
    return false;
  }
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_ino == status().st_ino;
}

struct stat Descriptor::status() const {
  struct stat result{};
  check(fstat(number_, &result) == 0, "examine");
  return result;
}

SharedBytes Descriptor::map() const {
  const auto size = static_cast<size_t>(status().st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, number_, 0);
  check(address != MAP_FAILED, "map");
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

void Descriptor::resize(int64_t bytes) const { check(ftruncate(number_, bytes) == 0, "write"); }

void Descriptor::allocate(int64_t bytes) const {
  if (fallocate(number_, 0, 0, bytes) != 0) resize(bytes);
}

std::string Descriptor::read_at(int64_t offset, int64_t bytes) const {
  std::string content(bytes, '\0');
  const ssize_t count = pread(number_, content.data(), content.size(), offset);
  check(count >= 0, "read");
  content.resize(count);
  return content;
}

void Descriptor::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    check(count > 0, "write");
    bytes.remove_prefix(count);
    offset += count;
  }
}

void Descriptor::sync() const { check(fdatasync(number_) == 0, "write"); }

void Descriptor::rename(const std::filesystem::path& path) {
  check(::rename(path_.c_str(), path.c_str()) == 0, "rename");
  path_ = path;
}

void Descriptor::touch() const {
  // The kernel's own "now" moves only every few milliseconds.
  std::array<timespec, 2> times{{{}, {0, UTIME_OMIT}}};
  clock_gettime(CLOCK_REALTIME, times.data());
  futimens(number_, times.data());
}

}  // namespace stretto::data
