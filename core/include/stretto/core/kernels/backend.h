#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "stretto/core/device.h"
#include "stretto/core/kernels/table.h"
#include "stretto/core/storage.h"

namespace stretto {

/// Bytes on their way from a device to the host.
class Download {
 public:
  virtual ~Download() = default;
  virtual bool ready() const = 0;
  /// Blocks until they have arrived.
  virtual std::shared_ptr<Storage> wait() = 0;
};

/// Memory, streams and kernels for one type of device.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual int device_count() const = 0;
  /// One line for people: the model of the device and what is used of it.
  virtual std::string describe(Device device) const = 0;

  /// Where the calling thread's work on `device` goes.
  virtual Stream current_stream(Device device) = 0;
  virtual void synchronize(Stream stream) = 0;

  /// Memory for work on `stream`. It may be released while that work is still queued.
  virtual std::shared_ptr<Storage> allocate(int64_t bytes, Stream stream) = 0;
  virtual MemoryStats memory_stats(Device device) const = 0;
  virtual void empty_cache(Device device) = 0;

  /// Queues a copy from the host, whose memory may be reused as soon as the call returns.
  virtual void upload(void* destination, const void* source, int64_t bytes, Stream stream) = 0;
  /// Queues a copy to the host, and returns without waiting for it.
  virtual std::unique_ptr<Download> download(const void* source, int64_t bytes, Stream stream) = 0;

  kernels::Table& kernels() { return kernels_; }

 private:
  kernels::Table kernels_;
};

}  // namespace stretto
