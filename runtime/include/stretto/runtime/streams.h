#pragma once

#include <memory>

#include "stretto/core/device.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Every thread queues its work for a GPU on that GPU's stream 0, so tensors pass between threads as
// they do on the CPU. Work on other streams overlaps with it, and is ordered by events alone.
namespace stretto {

class RangeListener;

/// Made on first use, and kept. On the CPU, all numbers give the same stream.
Stream numbered_stream(Device device, int number);
/// Where the calling thread's work on `device` goes.
Stream current_stream(Device device);

/// Makes a stream the calling thread's, until the end of the scope. It may be the host program's
/// own, as in `StreamScope scope({Device::gpu(0), my_cuda_stream})`, which must then outlast the
/// tensors that are made on it.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Stream previous_;
};

std::unique_ptr<StreamEvent> record_event(Stream stream);

/// Declares that `x` is used on a stream other than the one that it was made on, so that its memory
/// is not used again until that stream is done with it.
void record_stream(const Tensor& x, Stream stream);

/// Names a span of the calling thread's time in the trainer's profiler and, as an NVTX range,
/// in a GPU's.
class ProfileRange {
 public:
  /// `kernel` is for `launch`.
  ProfileRange(Device device, const char* name, const void* kernel = nullptr);
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange();

 private:
  Device device_;
  RangeListener* listener_;
};

}  // namespace stretto

#pragma GCC visibility pop
