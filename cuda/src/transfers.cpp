#include "transfers.h"

#include <deque>
#include <mutex>
#include <utility>

#include "allocator.h"
#include "capture.h"
#include "core/check.h"
#include "core/memory/caching_allocator.h"
#include "core/memory/storage.h"
#include "devices.h"
#include "status.h"
#include "streams.h"

namespace stretto::cuda {
namespace {

// Below this, a copy is over sooner than two streams could agree about it.
constexpr int64_t smallest_overlapped_upload = int64_t{256} << 10;
// A host that is this far ahead of the device has nothing to gain from getting further.
constexpr int64_t most_bytes_in_flight = int64_t{512} << 20;
constexpr size_t fewest_copies_to_wait_for = 8;

std::byte* pin_segment(int64_t bytes) {
  const RelaxedCapture relaxed;
  void* segment = nullptr;
  const cudaError_t status = cudaHostAlloc(&segment, bytes, cudaHostAllocPortable);
  status == cudaErrorMemoryAllocation ? forget_error() : check(status, "cudaHostAlloc");
  return status == cudaSuccess ? static_cast<std::byte*>(segment) : nullptr;
}

CachingAllocator& pinned_pool() {
  static auto* pool = new CachingAllocator(
      {.allocate = pin_segment,
       .release = [](std::byte* segment, int64_t) { check(cudaFreeHost(segment), "cudaFreeHost"); },
       .alignment = 256,
       .largest_growth = int64_t{64} << 20});
  return *pool;
}

/// Keeps pinned memory, and any buffer on the way, from being used again until the copy that uses
/// it is over.
class CopiesInFlight {
 public:
  /// Returns the end of the copy that was just queued on `stream`.
  std::shared_ptr<const Event> add(std::shared_ptr<Storage> pinned, Stream stream,
                                   std::shared_ptr<Storage> buffer = nullptr) {
    auto end = std::make_shared<const Event>(stream);
    std::unique_lock lock(mutex_);
    bytes_ += pinned->bytes();
    copies_.push_back({std::move(pinned), std::move(buffer), end});
    while (retire_finished() > most_bytes_in_flight &&
           copies_.size() >= fewest_copies_to_wait_for) {
      const std::shared_ptr<const Event> oldest = copies_.front().end;
      lock.unlock();
      oldest->wait();
      lock.lock();
    }
    return end;
  }

  void retire() {
    const std::scoped_lock lock(mutex_);
    retire_finished();
  }

 private:
  struct Copy {
    std::shared_ptr<Storage> pinned;
    std::shared_ptr<Storage> buffer;
    std::shared_ptr<const Event> end;
  };

  /// Returns the bytes that are left.
  int64_t retire_finished() {
    for (; !copies_.empty() && copies_.front().end->ready(); copies_.pop_front()) {
      bytes_ -= copies_.front().pinned->bytes();
    }
    return bytes_;
  }

  std::mutex mutex_;
  std::deque<Copy> copies_;
  int64_t bytes_ = 0;
};

CopiesInFlight& in_flight() {
  static auto* copies = new CopiesInFlight;
  return *copies;
}

void copy_bytes(void* destination, const void* source, int64_t bytes, cudaMemcpyKind kind,
                Stream stream) {
  select(stream.device);
  if (bytes > 0)
    check(cudaMemcpyAsync(destination, source, bytes, kind, native(stream)), "cudaMemcpyAsync");
}

class PinnedDownload : public Download {
 public:
  PinnedDownload(const void* source, int64_t bytes, Stream stream)
      : pinned_(allocate_pinned(bytes, stream.device)) {
    copy_bytes(pinned_->mutable_data(), source, bytes, cudaMemcpyDeviceToHost, stream);
    end_ = in_flight().add(pinned_, stream);
  }

  bool ready() const override { return end_->ready(); }
  std::shared_ptr<Storage> wait() override {
    end_->wait();
    return pinned_;
  }

 private:
  std::shared_ptr<Storage> pinned_;
  std::shared_ptr<const Event> end_;
};

}  // namespace

std::shared_ptr<Storage> allocate_pinned(int64_t bytes, Device device) {
  select(device);  // A loader's thread would otherwise set up a context on GPU 0.
  return std::make_shared<Storage>(pinned_pool().allocate(bytes), bytes, [](void* data) {
    pinned_pool().release(static_cast<std::byte*>(data));
  });
}

void empty_pinned_cache() {
  in_flight().retire();
  pinned_pool().empty_cache();
}

void upload(void* destination, std::shared_ptr<Storage> pinned, Stream stream) {
  Capture::forbid("a direct upload");
  const int64_t bytes = pinned->bytes();
  if (bytes < smallest_overlapped_upload) {
    copy_bytes(destination, pinned->data(), bytes, cudaMemcpyHostToDevice, stream);
    in_flight().add(std::move(pinned), stream);
    return;
  }
  // Earlier work on `stream` may still be using the destination's memory. So the slow copy goes to
  // a buffer of another stream's, for which it need wait for nothing.
  const Stream side = numbered_stream(stream.device, upload_stream);
  const std::shared_ptr<Storage> buffer = allocator(stream.device).allocate(bytes, side);
  copy_bytes(buffer->mutable_data(), pinned->data(), bytes, cudaMemcpyHostToDevice, side);
  Event(side).precede(stream);
  copy_bytes(destination, buffer->data(), bytes, cudaMemcpyDeviceToDevice, stream);
  in_flight().add(std::move(pinned), stream, buffer);
}

std::unique_ptr<Download> download(const void* source, int64_t bytes, Stream stream) {
  Capture::forbid("reading a tensor from the device, or logging one,");
  return std::make_unique<PinnedDownload>(source, bytes, stream);
}

}  // namespace stretto::cuda
