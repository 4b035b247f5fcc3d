#include "stretto/runtime/devices.h"

#include <atomic>

#include "core/check.h"
#include "core/deferral.h"
#include "cpu/backend.h"
#include "cpu/ranks.h"
#include "stretto/core/version.h"
#include "stretto/runtime/launch.h"

#ifdef STRETTO_HAS_CUDA
#include "core/kernels/counting.h"
#include "cuda/backend.h"
#endif

namespace stretto {

namespace {

Backend* installed(DeviceType type) {
  if (type == DeviceType::cpu) return &cpu::backend();
#ifdef STRETTO_HAS_CUDA
  return &cuda::backend();
#else
  return nullptr;
#endif
}

Backend* serving(Device device) {
#ifdef STRETTO_HAS_CUDA
  if (device == counting_gpu) return &cuda::counting_backend();
#endif
  return installed(device.type);
}

std::string_view obstacle(Device device) {
  const Backend* backend = serving(device);
  return backend != nullptr ? backend->obstacle(device)
                            : "this build of Stretto has no CUDA back end; install the CUDA "
                              "toolkit and cuDNN 9, and build it again";
}

int gpu_count() {
  const Backend* backend = installed(DeviceType::gpu);
  return backend != nullptr ? backend->device_count() : 0;
}

}  // namespace

Backend& backend_for(Device device) {
  const std::string_view reason = obstacle(device);
  require<UsageError>(reason.empty(), "cannot use {}: {}", device, reason);
  return *serving(device);
}

kernels::Table* kernel_table(DeviceType type) {
  Backend* backend = installed(type);
  return backend != nullptr ? &backend->kernels() : nullptr;
}

std::string version() { return STRETTO_VERSION; }

std::vector<Device> devices() {
  std::vector<Device> usable{Device::cpu()};
  for (int index = 0; index < gpu_count(); ++index) {
    if (obstacle(Device::gpu(index)).empty()) usable.push_back(Device::gpu(index));
  }
  return usable;
}

Device best_device() { return best_device(cpu::launch_of_process().local_rank); }

Device best_device(int local_rank) {
  for (int step = 0, count = gpu_count(); step < count; ++step) {
    const Device gpu = Device::gpu((local_rank + step) % count);
    if (obstacle(gpu).empty()) return gpu;
  }
  static std::atomic_flag has_warned;
  if (gpu_count() > 0 && !has_warned.test_and_set()) {
    warn("there is a GPU, but it cannot be used: {}", obstacle(Device::gpu()));
  }
  return Device::cpu();
}

std::string describe(Device device) { return backend_for(device).describe(device); }

void synchronize(Device device) {
  catch_up("the function waits for its device");
  backend_for(device).synchronize(current_stream(device));
}

MemoryStats memory_stats(Device device) { return backend_for(device).memory_stats(device); }
void empty_cache(Device device) { backend_for(device).empty_cache(device); }

int num_threads() { return cpu::thread_count(); }
void set_num_threads(int count) { cpu::set_thread_count(count); }

ThreadLimit::ThreadLimit(int count) {
  require<UsageError>(count >= 1, "a thread limit must be at least 1, not {}", count);
  previous_ = cpu::limit_threads(count);
  if (previous_ > 0 && previous_ < count) cpu::limit_threads(previous_);
}

ThreadLimit::~ThreadLimit() { cpu::limit_threads(previous_); }

void parallel_for(int64_t items, int64_t cost, const std::function<void(int64_t, int64_t)>& work) {
  cpu::divide_among_threads(items, cost, work);
}

}  // namespace stretto
