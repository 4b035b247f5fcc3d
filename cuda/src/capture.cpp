#include "capture.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "allocator.h"
#include "core/check.h"
#include "core/memory/storage.h"
#include "core/memory/storage_watch.h"
#include "devices.h"
#include "status.h"
#include "streams.h"

namespace stretto::cuda {
namespace {

thread_local Capture* thread_capture = nullptr;

std::shared_timed_mutex& capturing() {
  static std::shared_timed_mutex mutex;
  return mutex;
}

using GraphHandle = std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)>;

/// Captures from the calling thread until `finish`, or else to the end of the scope.
class CaptureScope {
 public:
  explicit CaptureScope(Capture& capture) : stream_(native(capture.stream)) {
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
    thread_capture = &capture;
  }
  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;
  ~CaptureScope() {
    if (thread_capture != nullptr && end().second != cudaSuccess) forget_error();
  }

  GraphHandle finish() {
    auto [graph, status] = end();
    check(status, "cudaStreamEndCapture");
    return std::move(graph);
  }

 private:
  std::pair<GraphHandle, cudaError_t> end() {
    thread_capture = nullptr;
    storage_watcher = nullptr;
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
    return {GraphHandle(graph, cudaGraphDestroy), status};
  }

  std::shared_lock<std::shared_timed_mutex> lock_{capturing()};
  cudaStream_t stream_;
};

class GraphRecording : public Recording {
 public:
  GraphRecording(Capture capture, const std::function<void()>& work)
      : capture_(std::move(capture)) {
    CaptureScope scope(capture_);
    const StorageWatcher watcher = [this](const std::shared_ptr<Storage>& storage) {
      note_use(storage);
    };
    storage_watcher = &watcher;
    work();
    const GraphHandle graph = scope.finish();
    for (const auto& [storage, version] : first_versions_) {
      if (const auto alive = storage.lock(); alive && alive->version() != version)
        written_.push_back(storage);
    }
    select(capture_.home.device);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0),
          "cudaGraphInstantiateWithFlags");
    executable_.reset(executable);
  }

  void launch() override {
    select(capture_.home.device);
    check(cudaGraphLaunch(executable_.get(), native(capture_.home)), "cudaGraphLaunch");
    for (const std::weak_ptr<Storage>& storage : written_) {
      if (const auto alive = storage.lock()) alive->mutable_data();  // Counts the change.
    }
  }

  bool is_intact() const override {
    return std::ranges::all_of(borrowed_, [](const auto& entry) {
      const std::shared_ptr<Storage> storage = entry.second.lock();
      return storage && storage->data() == entry.first;
    });
  }

  const Capture& capture() const { return capture_; }

 private:
  void note_use(const std::shared_ptr<Storage>& storage) {
    const Device device = capture_.home.device;
    if (storage->device() == device && !allocator(device).lies_in(*capture_.pool, *storage)) {
      borrowed_.emplace(storage->data(), storage);
      first_versions_.emplace(storage, storage->version());
    }
  }

  std::map<const std::byte*, std::weak_ptr<Storage>> borrowed_;
  std::map<std::weak_ptr<Storage>, uint64_t, std::owner_less<>> first_versions_;  // Of those.
  std::vector<std::weak_ptr<Storage>> written_;
  Capture capture_;
  std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)> executable_{
      nullptr, cudaGraphExecDestroy};
};

}  // namespace

Capture* Capture::under_way() { return thread_capture; }

Capture* Capture::on(Stream stream) {
  return thread_capture != nullptr && thread_capture->stream.handle == stream.handle
             ? thread_capture
             : nullptr;
}

void Capture::forbid(const char* action) {
  require(thread_capture == nullptr, "{} cannot be captured in a graph", action);
}

std::unique_lock<std::shared_timed_mutex> Capture::exclude_all() {
  if (thread_capture != nullptr) return {};
  return {capturing(), std::chrono::seconds(2)};
}

RelaxedCapture::RelaxedCapture() {
  check(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode");
}

RelaxedCapture::~RelaxedCapture() {
  static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
}

std::unique_ptr<Recording> record_graph(Device device, const std::function<void()>& work,
                                        const Recording* neighbour) {
  Capture::forbid("another capture");
  allocator(device).empty_cache();  // That cannot be done once it has begun.
  const Stream home = current_stream(device);
  std::shared_ptr<Pool> pool;
  if (neighbour != nullptr) {
    const Capture& other = static_cast<const GraphRecording*>(neighbour)->capture();
    require(other.home.device == device && other.home.handle == home.handle,
            "graphs that share memory must be captured from the same stream");
    pool = other.pool;
  } else {
    pool = allocator(device).new_graph_pool(home);
  }
  const Stream stream = create_stream(device);
  const std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> owner(native(stream),
                                                                          cudaStreamDestroy);
  return std::make_unique<GraphRecording>(Capture{stream, home, pool}, work);
}

}  // namespace stretto::cuda
