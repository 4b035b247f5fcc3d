#include "checkpoint/download.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "support/check.h"
#include "support/files.h"
#include "support/http.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "terminal.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

constexpr int most_downloads = 3;

/// Has no name in any directory.
class ScratchFile {
 public:
  ScratchFile() {
    std::string name = environment("TMPDIR", "/tmp") + "/stretto-XXXXXX";
    descriptor_ = mkstemp(name.data());
    require(descriptor_ >= 0, "cannot create {} for the download; set TMPDIR", name);
    unlink(name.c_str());
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { close(descriptor_); }

  fs::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

data::HttpReply download_to(const fs::path& path, const TrainerOptions& options) {
  File file(path, "wb");
  StatusLine line;
  int64_t received = 0;
  const auto show = [&](int64_t length, bool is_last) {
    if (!options.load_progress_bar || !(is_last || line.is_stale())) return;
    const std::string whole =
        length > 0 ? fmt::format(" of {:.1f}", static_cast<double>(length) / 1e6) : "";
    line.show("downloading", received, length,
              fmt::format("{:.1f}{} MB", static_cast<double>(received) / 1e6, whole), is_last);
  };
  const auto receive = [&](std::string_view piece, int64_t length) {
    file.write(piece);
    received += std::ssize(piece);
    show(length, false);
  };
  data::HttpReply reply = data::HttpClient("a load_path that is a URL")
                              .send({.url = options.load_path,
                                     .receive = receive,
                                     .piece_bytes = options.load_chunk_size});
  file.flush();
  if (reply.succeeded()) show(received, true);
  return reply;
}

}  // namespace

Checkpoint download_checkpoint(const TrainerOptions& options) {
  const std::string name = data::shown_url(options.load_path);
  const ScratchFile scratch;
  for (int attempt = 1;; ++attempt) {
    const data::HttpReply reply = download_to(scratch.path(), options);
    if (reply.succeeded()) break;
    require<UsageError>(reply.is_worth_retrying(), "cannot download {}: {}", name, reply.failure());
    require(attempt < most_downloads, "cannot download {}, in {} attempts: {}", name, attempt,
            reply.failure());
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(250));
  }
  try {
    return read_checkpoint(scratch.path(), name);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(name) != std::string_view::npos) throw;
    fail("{}: {}", name, error.what());
  }
}

}  // namespace stretto
