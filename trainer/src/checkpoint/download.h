#pragma once

#include "checkpoint/file.h"
#include "stretto/trainer/trainer.h"

namespace stretto {

/// Reads `load_path`, a URL, by way of a temporary file that no crash can leave behind.
Checkpoint download_checkpoint(const TrainerOptions& options);

}  // namespace stretto
