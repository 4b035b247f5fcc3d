#include "stretto/runtime/devices.h"

#include "stretto/cpu/backend.h"
#include "stretto/runtime/launch.h"
#include "support/check.h"

namespace stretto {

Backend& backend_for(Device device) {
  require<UsageError>(device == Device::cpu(),
                      "cannot use {}: this build of Stretto has only the CPU back end", device);
  return cpu::backend();
}

std::string version() { return STRETTO_VERSION; }

std::vector<Device> devices() { return {Device::cpu()}; }

Device best_device() {
  for (const Device device : devices()) {
    if (!device.is_cpu()) return device;
  }
  return Device::cpu();
}

std::string describe(Device device) { return backend_for(device).describe(device); }

void synchronize(Device device) {
  Backend& backend = backend_for(device);
  backend.synchronize(backend.current_stream(device));
}

MemoryStats memory_stats(Device device) { return backend_for(device).memory_stats(device); }
void empty_cache(Device device) { backend_for(device).empty_cache(device); }

int num_threads() { return cpu::thread_count(); }
void set_num_threads(int count) { cpu::set_thread_count(count); }

}  // namespace stretto
