#pragma once

#include <cstdint>

#include "trainer/run.h"

namespace stretto {

// What the loop logs of itself.

void log_settings(Run& run);
/// `batch_tokens` are those of the last batch fetched. A run without tokens logs none.
void log_counters(Run& run, int64_t batch_tokens);
void log_epoch_number(Run& run);
void log_loss_scalers(Run& run);

}  // namespace stretto
