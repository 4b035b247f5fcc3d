#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "core/check.h"
#include "core/text.h"

namespace stretto {

/// Has no name in any directory, so that a kill leaves nothing behind.
class ScratchFile {
 public:
  /// By default it is among the temporary files.
  explicit ScratchFile(const std::filesystem::path& folder = {}) {
    std::string name =
        (folder.empty() ? environment("TMPDIR", "/tmp") : folder.string()) + "/.stretto-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    require<UsageError>(descriptor_ >= 0, "cannot create {} for a transfer{}", name,
                        folder.empty() ? "; set TMPDIR" : "");
    unlink(name.c_str());
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { close(descriptor_); }

  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

/// Is removed with all that it holds.
class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = environment("TMPDIR", "/tmp") + "/stretto-XXXXXX";
    require<UsageError>(mkdtemp(name.data()) != nullptr, "cannot create {}; set TMPDIR", name);
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace stretto
