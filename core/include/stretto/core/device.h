#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

namespace stretto {

enum class DeviceType : uint8_t { cpu, gpu };

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device gpu(int index = 0) { return {DeviceType::gpu, index}; }
  constexpr bool is_cpu() const { return type == DeviceType::cpu; }
  friend bool operator==(const Device&, const Device&) = default;
};

/// An ordered queue of work on a device. On the CPU, work is done by the time its launch returns.
struct Stream {
  Device device{};
  void* handle = nullptr;  ///< The back end's own, such as a cudaStream_t.
};

/// A point in a stream, after all the work that was queued before it.
class StreamEvent {
 public:
  virtual ~StreamEvent() = default;

  virtual bool ready() const = 0;
  /// Blocks until the stream has got there.
  virtual void wait() const = 0;
  /// Holds back the work that `stream` is given from now on until then, without blocking.
  virtual void precede(Stream stream) const = 0;
  /// By the clock of the device that both are on. Waits for both.
  virtual double seconds_since(const StreamEvent& earlier) const = 0;
};

std::string to_string(Device device);

}  // namespace stretto

#pragma GCC visibility pop
