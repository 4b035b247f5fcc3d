#pragma once

#include "stretto/core/device.h"

// Checks that the CPU's tests and a GPU's both make.
namespace stretto::testing {

void check_loss_scaler(Device device);
void check_padding_index(Device device);
void check_forced_overflow(Device device, bool capture_graphs);

}  // namespace stretto::testing
