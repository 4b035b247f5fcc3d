#pragma once

#include <cstdint>
#include <optional>

#include "stretto/trainer/trainer.h"

namespace stretto {

/// Replaces `options.deepspeed_config` with the options that it stands for. `batch_size` is over
/// all ranks; if there is none, the configuration may give it.
void apply_deepspeed_config(TrainerOptions& options, std::optional<int64_t>& batch_size,
                            int world_size);

/// The same for `options.fsdp_config`.
void apply_fsdp_config(TrainerOptions& options, int world_size);

}  // namespace stretto
