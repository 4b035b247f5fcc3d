#pragma once

#include "stretto/nn/decoders.h"

// Checks that the CPU's tests and a GPU's both make.
namespace stretto::testing {

void check_loss_scaler(Device device);
void check_padding_index(Device device);
/// Against a whole pass over two sequences of up to `length` tokens.
void check_cached_logits(nn::Decoder& model, Device device, int64_t length);
void check_forced_overflow(Device device, bool capture_graphs);

}  // namespace stretto::testing
