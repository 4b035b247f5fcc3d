#include "stretto/runtime/graph.h"

#include <map>
#include <utility>
#include <vector>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/storage.h"
#include "runtime/replay_observer.h"
#include "stretto/core/random.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

struct Upload {
  Tensor destination;
  Stream stream;
  std::function<void(const Tensor&)> fill;

  void run() const {
    Backend& backend = backend_for(stream.device);
    std::shared_ptr<Storage> pinned =
        backend.allocate_pinned(destination.storage()->bytes(), stream.device);
    fill({pinned, destination.dtype(), destination.shape(), destination.strides()});
    backend.upload(destination.mutable_raw_data(), std::move(pinned), stream);
  }
};

/// What comes with each replay of a graph, on its stream.
struct Prologue {
  Stream stream;
  std::vector<Upload> uploads{};
  std::map<const void*, std::unique_ptr<ReplayObserver>> observers{};
};

thread_local Prologue* being_captured = nullptr;

void end_capture() {
  for (const auto& [subject, observer] : std::exchange(being_captured, nullptr)->observers)
    observer->after_capture();
}

}  // namespace

bool is_capturing() { return being_captured != nullptr; }

void observe_replays(const void* subject,
                     const std::function<std::unique_ptr<ReplayObserver>()>& make) {
  if (is_capturing() && !being_captured->observers.contains(subject))
    being_captured->observers.emplace(subject, make());
}

Tensor uploaded(Device device, DType dtype, const Shape& shape,
                const std::function<void(const Tensor&)>& fill) {
  const TraceScope untraced(nullptr);  // To a trace, the result is a constant.
  const bool is_captured = being_captured != nullptr && being_captured->stream.device == device;
  // Not in the graph's own memory, where an earlier part of the replay might overwrite it.
  const Stream stream = is_captured ? being_captured->stream : current_stream(device);
  Tensor result(backend_for(device).allocate(shape.numel() * size_of(dtype), stream), dtype, shape,
                strides_for(shape));
  const Upload upload{result, stream, fill};
  if (is_captured) {
    being_captured->uploads.push_back(upload);
  } else {
    upload.run();
  }
  return result;
}

struct Graph::Impl {
  Prologue prologue;
  std::unique_ptr<Recording> recording{};
};

Graph::Graph(Device device, const std::function<void()>& work, const GraphOptions& options)
    : impl_(std::make_unique<Impl>(Impl{{current_stream(device)}})) {
  require(being_captured == nullptr, "a graph cannot be captured inside another");
  const Undeferred captured("the capture of a Graph runs eagerly");
  const Graph* other = options.share_memory_with;
  const uint64_t draws = default_generator().position();
  being_captured = &impl_->prologue;
  try {
    impl_->recording = backend_for(device).record(
        device, work, other != nullptr ? other->impl_->recording.get() : nullptr);
  } catch (...) {
    end_capture();
    throw;
  }
  end_capture();
  require(default_generator().position() == draws,
          "a random draw on the host cannot be captured in a graph; draw on the device");
  require(is_intact(),
          "a graph cannot be captured from work that drops a tensor from outside after using it; "
          "change it in place");
}

Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

bool Graph::is_intact() const { return impl_->recording->is_intact(); }

void Graph::replay() {
  require(is_intact(), "a graph cannot be replayed: a tensor that it uses has been freed or moved");
  require(being_captured == nullptr, "a graph cannot be replayed while another is captured");
  const auto& [stream, uploads, observers] = impl_->prologue;
  const ProfileRange range(stream.device, "graph");
  const StreamScope own_stream(stream);
  for (const auto& [subject, observer] : observers) observer->before_replay();
  for (const Upload& upload : uploads) upload.run();
  impl_->recording->launch();
  for (const auto& [subject, observer] : observers) observer->after_replay();
}

}  // namespace stretto
