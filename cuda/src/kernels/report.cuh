#pragma once

#include "stretto/cuda/device.cuh"

#include "faults.h"

namespace stretto::cuda {

/// Only the first report is kept, until the host has read it.
__device__ inline void report(Fault* record, Fault::Kind kind, int64_t index, int64_t place,
                              int64_t limit) {
  if (atomicExch(&record->claimed, 1U) != 0) return;
  record->index = index;
  record->place = place;
  record->limit = limit;
  __threadfence_system();
  record->kind = kind;
}

}  // namespace stretto::cuda
