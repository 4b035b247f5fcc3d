#include "cudnn/handle.h"

#include <map>
#include <mutex>

#include "capture.h"
#include "devices.h"
#include "status.h"

namespace stretto::cuda::cudnn {
namespace {

/// A thread's handles pass to other threads when it ends. None is destroyed, since that would wait
/// for the device, and by the end of the program CUDA itself may be gone.
class ThreadHandles {
 public:
  ThreadHandles() = default;
  ThreadHandles(const ThreadHandles&) = delete;
  ThreadHandles& operator=(const ThreadHandles&) = delete;
  ~ThreadHandles() {
    const std::scoped_lock lock(spare_mutex);
    spare().merge(own_);
  }

  cudnnHandle_t of(Device device) {
    if (const auto found = own_.find(device.index); found != own_.end()) return found->second;
    const std::scoped_lock lock(spare_mutex);
    if (auto node = spare().extract(device.index))
      return own_.insert(std::move(node)).position->second;
    select(device);
    const RelaxedCapture relaxed;
    cudnnHandle_t made = nullptr;
    check(api().create(&made));
    return own_[device.index] = made;
  }

 private:
  static std::multimap<int, cudnnHandle_t>& spare() {
    static auto* handles = new std::multimap<int, cudnnHandle_t>;
    return *handles;
  }

  static inline std::mutex spare_mutex;
  std::map<int, cudnnHandle_t> own_;
};

thread_local ThreadHandles thread_handles;

}  // namespace

Handle::Handle(Stream stream) : stream_(stream), handle_(thread_handles.of(stream.device)) {
  check(api().set_stream(handle_, native(stream)));
}

// A capture's stream does not outlive the capture.
Handle::~Handle() {
  if (const Capture* capture = Capture::on(stream_))
    api().set_stream(handle_, native(capture->home));
}

}  // namespace stretto::cuda::cudnn
