#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "stretto/core/device.h"

namespace stretto::cuda {

// Users' numbers start at 0.
inline constexpr int upload_stream = -1;  ///< For large uploads.
inline constexpr int collective_stream = -2;

Stream numbered_stream(Device device, int number);
/// While the calling thread captures a graph for `device`, the stream that it captures with.
Stream current_stream(Device device);
void set_current_stream(Stream stream);
void synchronize(Stream stream);

/// A stream that does not wait for the default one, which the host program may be using.
Stream create_stream(Device device);

/// Where work queued on `stream` will run: elsewhere, if it is being captured.
Stream home_of(Stream stream);

/// The `State` that belongs to the stream on which work queued on `stream` will run. It is made
/// from that stream on first use, and never destroyed: by then CUDA itself may be gone.
template <class State>
State& state_for(Stream stream) {
  static std::mutex mutex;
  static auto* states = new std::map<std::pair<int, void*>, State>;
  const Stream home = home_of(stream);
  const std::scoped_lock lock(mutex);
  return states->try_emplace({home.device.index, home.handle}, home).first->second;
}

class Event : public StreamEvent {
 public:
  enum class Timing : bool { without, with };

  explicit Event(Stream stream, Timing timing = Timing::without);

  bool ready() const override;
  void wait() const override;
  void precede(Stream stream) const override;
  double seconds_since(const StreamEvent& earlier) const override;

 private:
  Device device_;
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
};

}  // namespace stretto::cuda
