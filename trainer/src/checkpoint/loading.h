#pragma once

#include <optional>
#include <string>

#include "checkpoint/folder.h"

namespace stretto {

struct LoadedFile {
  std::string name{};  ///< For messages.
  Checkpoint checkpoint{};
  bool resumes = false;
  bool is_from_folder = false;  ///< `autoresume` found it, so the load_ options do not apply.
};

/// What `autoresume` or else `load_path` asks for, read and verified. `folder` may be null.
std::optional<LoadedFile> file_to_start_from(const Run& run, CheckpointFolder* folder);

/// Applies the surgery that the weights need, and loads them from the first rank's `file`.
void load_model(Run& run, LoadedFile& file);
/// Loads all the rest, and says how this run differs from the saved one.
void resume(Run& run, LoadedFile& file);

/// As the fit that a checkpoint was saved in goes on: refuses other classes, labels or kernels.
void check_resumed_fit(Run& run, const Resumption& resumption);

}  // namespace stretto
