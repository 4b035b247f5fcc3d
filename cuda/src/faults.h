#pragma once

#include <cstdint>
#include <string>

#include "stretto/core/device.h"

namespace stretto::cuda {

/// Where a kernel reports the first bad index that it meets, and skips. An assertion there would
/// leave the process without its GPU. This lies in host memory, so looking costs no copy.
/// No optimizer step is taken until the host has read it.
struct Fault {
  enum Kind : uint8_t { none, gather, scatter, scatter_add, cross_entropy };

  unsigned claimed;
  Kind kind;  ///< Written last.
  int64_t index;
  int64_t place;  ///< The dimension, or the row of the labels.
  int64_t limit;
};

/// The calling thread's, as kernels address it.
Fault* fault_record(Device device);

/// For work that a watching thread has had to end. An empty `message` takes that back.
void report_ended_work(Device device, std::string message);

/// Throws that, or what the work of this thread, or of one that has ended, has reported since the
/// last call.
void throw_reported_fault(Device device);

}  // namespace stretto::cuda
