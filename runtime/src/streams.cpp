#include "stretto/runtime/streams.h"

#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/storage.h"
#include "core/profiling.h"
#include "core/yielding.h"
#include "stretto/runtime/launch.h"

namespace stretto {

Stream numbered_stream(Device device, int number) {
  constexpr int most_streams = 64;
  require(number >= 0 && number < most_streams,
          "numbered_stream: the number must be from 0 to {}, not {}", most_streams - 1, number);
  return backend_for(device).numbered_stream(device, number);
}

Stream current_stream(Device device) { return backend_for(device).current_stream(device); }

StreamScope::StreamScope(Stream stream) : previous_(current_stream(stream.device)) {
  catch_up("a StreamScope runs eagerly");
  backend_for(stream.device).set_current_stream(stream);
  Deferral::pause();
}

StreamScope::~StreamScope() {
  Deferral::resume();
  backend_for(previous_.device).set_current_stream(previous_);
}

std::unique_ptr<StreamEvent> record_event(Stream stream) {
  catch_up("the function records an event");
  return backend_for(stream.device).record_event(stream);
}

void record_stream(const Tensor& x, Stream stream) {
  require(x.device() == stream.device, "record_stream: the tensor is on {}, and the stream on {}",
          x.device(), stream.device);
  backend_for(stream.device).share(*x.storage(), stream);
}

ProfileRange::ProfileRange(Device device, const char* name, const void* kernel)
    : device_(device), listener_(range_listener) {
  yield_point();
  if (listener_ != nullptr) listener_->begin(name, kernel);
  backend_for(device).begin_range(name);
}

ProfileRange::~ProfileRange() {
  backend_for(device_).end_range();
  if (listener_ != nullptr) listener_->end();
}

}  // namespace stretto
