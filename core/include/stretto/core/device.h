#pragma once

#include <cstdint>
#include <string>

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

std::string to_string(Device device);

}  // namespace stretto
