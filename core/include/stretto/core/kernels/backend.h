#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "stretto/core/device.h"
#include "stretto/core/dtype.h"
#include "stretto/core/kernels/table.h"
#include "stretto/core/memory_stats.h"

namespace stretto {
class Storage;
}  // namespace stretto

#pragma GCC visibility push(default)

namespace stretto {

/// Bytes on their way from a device to the host.
class Download {
 public:
  virtual ~Download() = default;
  virtual bool ready() const = 0;
  /// Blocks until they have arrived.
  virtual std::shared_ptr<Storage> wait() = 0;
};

/// Work that was written down instead of being done.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues it all, on the stream that it was recorded from.
  virtual void launch() = 0;
  /// Whether all the memory that it uses, besides its own, is still where it was.
  virtual bool is_intact() const = 0;
};

/// Memory, streams and kernels for one type of device.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// Those that are there, usable or not.
  virtual int device_count() const = 0;
  /// Why the device cannot be used, and what to do about it; empty if it can.
  virtual std::string_view obstacle(Device device) const = 0;
  /// One line for people: the model of the device and what is used of it.
  virtual std::string describe(Device device) const = 0;
  /// Whether it has convolutions and matrix products in `dtype`.
  virtual bool computes_in(Device device, DType dtype) const = 0;

  /// Each is made on first use, and lasts. All threads start on stream 0.
  virtual Stream numbered_stream(Device device, int number) = 0;
  /// Where the calling thread's work on `device` goes.
  virtual Stream current_stream(Device device) = 0;
  virtual void set_current_stream(Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual std::unique_ptr<StreamEvent> record_event(Stream stream) = 0;

  /// Memory for work on `stream`. It may be released while that work is still queued.
  virtual std::shared_ptr<Storage> allocate(int64_t bytes, Stream stream) = 0;
  /// The same will hold for the work on `storage` that another stream has.
  virtual void share(const Storage& storage, Stream other) = 0;
  virtual MemoryStats memory_stats(Device device) const = 0;
  virtual void empty_cache(Device device) = 0;

  /// Host memory that the device can read while the host goes on. Any thread may ask.
  virtual std::shared_ptr<Storage> allocate_pinned(int64_t bytes, Device device) = 0;
  /// Queues a copy of all of `pinned`, which nothing may change afterwards.
  virtual void upload(void* destination, std::shared_ptr<Storage> pinned, Stream stream) = 0;
  /// Queues a copy to the host, and returns without waiting for it.
  virtual std::unique_ptr<Download> download(const void* source, int64_t bytes, Stream stream) = 0;

  /// Records what `work` queues on the calling thread's stream. Its memory is set aside, and may be
  /// the same as that of `neighbour`, a recording from the same stream, if that is not null.
  virtual std::unique_ptr<Recording> record(Device device, const std::function<void()>& work,
                                            const Recording* neighbour) = 0;

  /// Nested spans of the calling thread's time, for the device's profiler to show.
  virtual void begin_range(const char* name) = 0;
  virtual void end_range() = 0;

  kernels::Table& kernels() { return kernels_; }

 private:
  kernels::Table kernels_;
};

}  // namespace stretto

#pragma GCC visibility pop
