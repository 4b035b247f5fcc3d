#include "io/directory_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"

namespace stretto {
namespace fs = std::filesystem;

DirectoryLock::DirectoryLock(const fs::path& directory, double seconds_to_wait)
    : path_(fs::absolute(directory) / file_name) {
  std::error_code ignored;
  for (fs::path at = path_.parent_path(); !fs::exists(at, ignored) && at != at.root_path();
       at = at.parent_path()) {
    created_.push_back(at);
  }
  for (const Stopwatch waited; !try_to_take();) {
    require<UsageError>(waited.seconds() < seconds_to_wait,
                        "{} is in use by another run; stop that one, or name another directory",
                        directory.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
  for (const auto& entry : fs::directory_iterator(directory, ignored)) {
    if (is_partial(entry.path())) fs::remove(entry.path(), ignored);
  }
}

bool DirectoryLock::try_to_take() {
  make_directories(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0 && errno == ENOENT && !fs::exists(path_.parent_path()))
    return try_to_take();  // The last owner has just removed the directory.
  if (descriptor_ < 0) {
    const std::string reason = std::generic_category().message(errno);
    fail<UsageError>("cannot write in {}: {}", path_.parent_path().string(), reason);
  }
  const int fault = flock(descriptor_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
  if (fault != 0 && fault != EWOULDBLOCK) {
    warn("{} cannot be locked, so see that no other run uses it: {}", path_.parent_path().string(),
         std::generic_category().message(fault));
    return true;
  }
  // The last owner may have removed the file between our opening and locking it.
  struct stat locked{};
  struct stat present{};
  if (fault == 0 && fstat(descriptor_, &locked) == 0 && stat(path_.c_str(), &present) == 0 &&
      locked.st_ino == present.st_ino) {
    return true;
  }
  close(descriptor_);
  return false;
}

DirectoryLock::~DirectoryLock() {
  unlink(path_.c_str());
  close(descriptor_);
  for (const fs::path& directory : created_) rmdir(directory.c_str());
}

}  // namespace stretto
