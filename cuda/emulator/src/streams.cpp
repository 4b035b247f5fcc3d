#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "ordering.h"

// Work runs as late as it can: when the host waits for it, or has long been asking.
namespace stretto::emulator {
namespace {

constexpr int64_t events_of_lag = 8;
constexpr int polls_of_patience = 100;

/// A place in a stream.
struct Mark {
  cudaStream_t stream = nullptr;
  int64_t count = 0;
  Clock clock{};
  std::shared_ptr<double> time{};
};

struct Timeline {
  Clock host;
  Uses uses;       // Of whole blocks, without the work that knows its spans.
  Uses sure_uses;  // Of spans.
  Mark last_kernel;
  std::vector<cudaStream_t> streams;
  int64_t events_recorded = 0;
  int captures = 0;
  double now = 0;
};

Timeline& timeline() { return lasting<Timeline>(); }

thread_local cudaStream_t thread_capture = nullptr;
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

}  // namespace
}  // namespace stretto::emulator

using namespace stretto::emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
struct CUgraph_st {
  std::vector<Work> nodes;
  bool is_spoiled = false;
};

struct CUgraphExec_st {
  std::vector<Work> nodes;
};

struct CUstream_st {
  int device = 0;
  std::deque<Work> queue{};
  int64_t queued = 0;
  Clock clock{};
  std::unique_ptr<CUgraph_st> capture{};
  bool is_destroyed = false;
};

struct CUevent_st {
  int device;
  bool has_timing;
  Mark mark{};
  int64_t serial = 0;
  int polls = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace stretto::emulator {
namespace {

bool has_run(cudaStream_t stream, int64_t count) {
  return stream == nullptr || stream->queued - std::ssize(stream->queue) >= count;
}

void run_up_to(cudaStream_t stream, int64_t count) {
  while (!has_run(stream, count)) {
    const Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    set_memory_accessible(true);
    blame(work.name);
    if (!std::ranges::all_of(work.blocks, is_allocated)) {
      fault("used memory that had been given back to the driver");
      continue;
    }
    if (work.name != new_tensor && !std::ranges::all_of(work.blocks, is_guard_intact)) {
      fault("used a tensor that was overrun before, or that a graph has yet to make");
    }
    work.run();
    timeline().now += work.seconds;
    if (!std::ranges::all_of(work.blocks, is_guard_intact)) fault("wrote past the end of a tensor");
  }
}

Mark mark_of(cudaStream_t stream) { return {stream, stream->queued, stream->clock}; }

cudaError_t catch_up(const Mark& mark) {
  run_up_to(mark.stream, mark.count);
  set_memory_accessible(false);
  timeline().host.include(mark.clock);
  return pending_fault();
}

cudaError_t check_stream(const std::string& call, cudaStream_t stream, bool may_capture) {
  if (stream == nullptr) return violation(call + " used the default stream");
  if (stream->is_destroyed) return violation(call + " used a stream that has been destroyed");
  if (may_capture || !stream->capture) return cudaSuccess;
  stream->capture->is_spoiled = true;
  return violation(call + " used a stream that is being captured",
                   cudaErrorStreamCaptureUnsupported);
}

}  // namespace

cudaError_t check_not_capturing(const char* call) {
  if (thread_capture == nullptr || thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  return check_stream(call, thread_capture, false);
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  if (const cudaError_t status = check_stream(work.name, stream, true)) return status;
  if (stream->capture) {
    stream->capture->nodes.push_back(std::move(work));
    return cudaSuccess;
  }
  stream->clock.include(timeline().host);
  const int64_t number = stream->clock[stream] = ++stream->queued;
  cudaError_t status = cudaSuccess;
  const auto note_use = [&](Uses& uses, const Block& block) {
    const auto other = uses.add(block, {stream, number, work.name}, stream->clock);
    if (other && status == cudaSuccess) {
      status = violation(
          fmt::format("{} does not wait for {}, which uses the same memory on another stream",
                      work.name, other->name));
      run_up_to(other->stream, other->number);  // Lest the race be reported again as other faults.
      set_memory_accessible(false);
    }
  };
  for (const Block& block : work.blocks) {
    if (!work.knows_its_spans) note_use(timeline().uses, block);
  }
  for (const Block& span : work.spans.empty() ? work.blocks : work.spans)
    note_use(timeline().sure_uses, span);
  stream->queue.push_back(std::move(work));
  return status;
}

Block span_of(const Pointer& pointer) {
  return {static_cast<std::byte*>(const_cast<void*>(pointer.address)),
          std::max<int64_t>(pointer.bytes, 1), 0};
}

bool follows_last_kernel(cudaStream_t stream) {
  const Mark& kernel = timeline().last_kernel;
  return stream->clock.covers(kernel.stream, kernel.count) ||
         timeline().host.covers(kernel.stream, kernel.count);
}

cudaError_t launch(const std::string& name, cudaStream_t stream,
                   const std::vector<Pointer>& pointers, std::function<void()> run,
                   double seconds) {
  const auto held = lock();
  if (stream != nullptr && stream->device != current_device())
    return violation(name + " was launched on another GPU's stream");
  Work work{name, {}, std::move(run), seconds};
  for (const Pointer& pointer : pointers) {
    if (const auto wrong = find_block(pointer, work.blocks))
      return violation(name + " was given " + *wrong);
    if (work.spans.size() < work.blocks.size()) work.spans.push_back(span_of(pointer));
  }
  if (const cudaError_t status = enqueue(stream, std::move(work))) return status;
  ++activity().kernel_launches;
  ++activity().launches_by_name[name];
  if (!stream->capture) timeline().last_kernel = {stream, stream->queued};
  return cudaSuccess;
}

}  // namespace stretto::emulator

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto held = lock();
  if (flags != cudaStreamNonBlocking) return violation("a stream would wait for the default one");
  *stream = timeline().streams.emplace_back(new CUstream_st{current_device()});
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  const cudaError_t status = check_stream("cudaStreamDestroy", stream, false);
  stream->is_destroyed = true;  // It is kept, so that a later use can be told of.
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = check_not_capturing("cudaStreamSynchronize")) return status;
  if (const cudaError_t status = check_stream("cudaStreamSynchronize", stream, false))
    return status;
  ++activity().blocking_calls;
  return catch_up(mark_of(stream));
}

cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  if (timeline().captures > 0)
    return violation("the whole device was waited for during a capture",
                     cudaErrorStreamCaptureUnsupported);
  ++activity().blocking_calls;
  for (cudaStream_t stream : timeline().streams) {
    if (stream->device != current_device()) continue;
    if (const cudaError_t status = catch_up(mark_of(stream))) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_device(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = check_stream("cudaEventRecord", stream, false)) return status;
  if (event->device != stream->device)
    return violation("an event was recorded on another GPU's stream");
  const auto time = std::make_shared<double>();
  enqueue(stream, {"an event", {}, [time] { *time = timeline().now; }});
  event->mark = mark_of(stream);
  event->mark.time = time;
  event->serial = ++timeline().events_recorded;
  event->polls = 0;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto held = lock();
  if (const cudaError_t status = check_not_capturing("cudaEventQuery")) return status;
  const bool is_overdue = timeline().events_recorded - event->serial >= events_of_lag ||
                          ++event->polls >= polls_of_patience;
  return is_overdue || has_run(event->mark.stream, event->mark.count) ? catch_up(event->mark)
                                                                      : refuse(cudaErrorNotReady);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (const cudaError_t status = check_not_capturing("cudaEventSynchronize")) return status;
  ++activity().blocking_calls;
  return catch_up(event->mark);
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  const auto held = lock();
  for (cudaEvent_t event : {start, end}) {
    if (!event->has_timing || !event->mark.time)
      return violation("an event without a time was timed");
    if (!has_run(event->mark.stream, event->mark.count)) return refuse(cudaErrorNotReady);
  }
  *ms = static_cast<float>((*end->mark.time - *start->mark.time) * 1e3);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  if (const cudaError_t status = check_stream("cudaStreamWaitEvent", stream, false)) return status;
  stream->clock.include(event->mark.clock);
  return enqueue(stream, {"a wait", {}, [other = event->mark.stream, count = event->mark.count] {
                            run_up_to(other, count);
                          }});
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto held = lock();
  if (const cudaError_t status = check_stream("cudaStreamBeginCapture", stream, false))
    return status;
  if (mode != cudaStreamCaptureModeThreadLocal)
    return violation("a capture would forbid too much, or too little");
  stream->capture = std::make_unique<CUgraph_st>();
  thread_capture = stream;
  ++timeline().captures;
  ++activity().graph_captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  if (stream != thread_capture)
    return violation("a capture was ended that this thread had not begun");
  thread_capture = nullptr;
  --timeline().captures;
  std::unique_ptr<CUgraph_st> made = std::move(stream->capture);
  *graph = made->is_spoiled ? nullptr : made.release();
  return *graph != nullptr ? cudaSuccess : refuse(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{graph->nodes};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = check_stream("cudaGraphLaunch", stream, false)) return status;
  ++activity().graph_launches;
  for (const Work& node : executable->nodes) {
    if (const cudaError_t status = enqueue(stream, node)) return status;
  }
  timeline().last_kernel = {stream, stream->queued};
  return cudaSuccess;
}
