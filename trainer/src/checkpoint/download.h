#pragma once

#include "checkpoint/loading.h"
#include "stretto/trainer/trainer.h"

namespace stretto {

/// Reads it by way of a temporary file that no crash can leave behind.
LoadedFile download_checkpoint(const TrainerOptions& options, const std::string& uri);

}  // namespace stretto
