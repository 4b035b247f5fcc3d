#include "checkpoint/claim.h"

#include <random>

#include "core/check.h"

namespace stretto {

FolderClaim::FolderClaim(CheckpointStore& store, CheckpointStore::Path file,
                         const std::string& run_id, bool overrides)
    : store_(store), file_(std::move(file)) {
  const std::string other = owner()["run_id"];
  require<UsageError>(other.empty() || other == run_id || overrides,
                      "{} is in use by another run, or was when that was killed; name another "
                      "save_folder, or set autoresume to go on with that run, or save_overwrite",
                      store.path().string());
  std::random_device random;
  process_ = fmt::format("{:08x}{:08x}", random(), random());
  store_.write(file_, {.metadata = {{"run_id", run_id}, {"process", process_}}});
}

FolderClaim::~FolderClaim() {
  // After a failure the store may be out of reach, and the run will be resumed anyway.
  if (!is_held_ || std::uncaught_exceptions() > 0) return;
  try {
    if (owner()["process"] == process_) store_.remove(file_);
  } catch (const std::exception& error) {
    warn("{} could not be removed: {}", file_.string(), error.what());
  }
}

std::map<std::string, std::string> FolderClaim::owner() {
  if (!store_.has(file_)) return {};
  return store_.read(file_, SafetensorsPart::all).metadata;
}

void FolderClaim::confirm() {
  is_held_ = false;
  require(owner()["process"] == process_, "another process has taken over {}",
          store_.path().string());
  is_held_ = true;
}

}  // namespace stretto
