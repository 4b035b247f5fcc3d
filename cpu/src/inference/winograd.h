#pragma once

#include "core/kernels/packed.h"

namespace stretto::cpu::inference {

/// For 3×3 kernels at stride 1, in tiles of 2×2 or 4×4 results, and with no GELU.
void convolve_in_tiles(const PackedConv2d& k, int64_t tile_size);

}  // namespace stretto::cpu::inference
