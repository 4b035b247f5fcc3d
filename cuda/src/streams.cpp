#include "streams.h"

#include <array>
#include <optional>

#include "capture.h"
#include "core/check.h"
#include "devices.h"
#include "faults.h"
#include "status.h"

namespace stretto::cuda {
namespace {

thread_local std::array<std::optional<Stream>, most_devices> chosen_streams;

}  // namespace

Stream create_stream(Device device) {
  select(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return {device, stream};
}

Stream numbered_stream(Device device, int number) {
  static std::mutex mutex;
  static auto* streams = new std::map<std::pair<int, int>, Stream>;
  const std::scoped_lock lock(mutex);
  const std::pair key(device.index, number);
  if (!streams->contains(key)) streams->emplace(key, create_stream(device));
  return streams->at(key);
}

Stream current_stream(Device device) {
  if (const Capture* capture = Capture::under_way()) {
    require(capture->stream.device == device, "a graph for {} cannot hold work for {}",
            capture->stream.device, device);
    return capture->stream;
  }
  std::optional<Stream>& chosen = chosen_streams.at(device.index);
  if (!chosen) chosen = numbered_stream(device, 0);
  return *chosen;
}

void set_current_stream(Stream stream) {
  Capture::forbid("changing the stream");
  chosen_streams.at(stream.device.index) = stream;
}

void synchronize(Stream stream) {
  Capture::forbid("waiting for the device");
  select(stream.device);
  check(cudaStreamSynchronize(native(stream)), "cudaStreamSynchronize");
  throw_reported_fault(stream.device);
}

Stream home_of(Stream stream) {
  const Capture* capture = Capture::on(stream);
  return capture != nullptr ? capture->home : stream;
}

Event::Event(Stream stream, Timing timing) : device_(stream.device) {
  select(device_);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(
            &event, timing == Timing::with ? cudaEventDefault : cudaEventDisableTiming),
        "cudaEventCreateWithFlags");
  event_.reset(event);
  check(cudaEventRecord(event, native(stream)), "cudaEventRecord");
}

bool Event::ready() const {
  const RelaxedCapture relaxed;  // The event is no part of any graph.
  const cudaError_t status = cudaEventQuery(event_.get());
  status == cudaErrorNotReady ? forget_error() : check(status, "cudaEventQuery");
  return status == cudaSuccess;
}

void Event::wait() const {
  Capture::forbid("waiting for the device");
  if (!ready()) check(cudaEventSynchronize(event_.get()), "cudaEventSynchronize");
  throw_reported_fault(device_);
}

void Event::precede(Stream stream) const {
  if (stream.device.is_cpu()) return wait();
  if (Capture::on(stream) != nullptr) Capture::forbid("waiting for an event");
  select(stream.device);
  check(cudaStreamWaitEvent(native(stream), event_.get(), cudaEventWaitDefault),
        "cudaStreamWaitEvent");
}

double Event::seconds_since(const StreamEvent& earlier) const {
  const auto* start = dynamic_cast<const Event*>(&earlier);
  require(start != nullptr && start->device_ == device_,
          "seconds_since: the events are on different devices");
  start->wait();
  wait();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start->event_.get(), event_.get()),
        "cudaEventElapsedTime");
  return milliseconds / 1e3;
}

}  // namespace stretto::cuda
