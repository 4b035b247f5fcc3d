#pragma once

#include <cstdint>

#include "convolution/lowering.h"

namespace stretto::cpu::convolution {

/// How a job is divided. Threads form a grid, in which each has a share of the strips and a share
/// of the results' panels, and never waits for another.
struct Division {
  int strip_shares = 1;
  int panel_shares = 1;
  int64_t strips_per_block = 1;
};

/// It depends on sizes and the thread count alone.
Division divide(const Job& job, const Lowering::Sizes& sizes);

}  // namespace stretto::cpu::convolution
