#include "devices.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "core/check.h"
#include "counting.h"
#include "status.h"

namespace stretto::cuda {
namespace {

std::string dotted(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

/// The newest CUDA that the driver runs; 0 without one.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

std::string diagnose_device(int index) {
  cudaError_t status = cudaSetDevice(index);
  if (status == cudaSuccess) status = probe_kernels();
  if (status == cudaSuccess) return {};
  cudaDeviceProp device{};
  const bool lacks_code = status == cudaErrorNoKernelImageForDevice ||
                          status == cudaErrorInvalidDeviceFunction ||
                          status == cudaErrorUnsupportedPtxVersion;
  if (!lacks_code || cudaGetDeviceProperties(&device, index) != cudaSuccess) {
    return fmt::format("CUDA cannot start on it: {}; see what nvidia-smi says",
                       cudaGetErrorString(status));
  }
  return fmt::format(
      "the {0} has compute capability {1}.{2}, and this build has kernels only for the "
      "architectures {3}; build again with -DCMAKE_CUDA_ARCHITECTURES={1}{2}",
      static_cast<const char*>(device.name), device.major, device.minor,
      STRETTO_CUDA_ARCHITECTURES);
}

std::string diagnose_system(int index) {
  if (driver_version() == 0) {
    return fmt::format(
        "no NVIDIA driver is installed; install one for CUDA {} or later (in a container, pass the "
        "GPU through), or use the CPU",
        CUDART_VERSION / 1000);
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver is too old: it runs CUDA up to {}, and this build uses {}; update the "
        "driver, or build with an older CUDA toolkit",
        dotted(driver_version()), dotted(CUDART_VERSION));
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    return fmt::format("CUDA cannot start: {}; see what nvidia-smi says",
                       cudaGetErrorString(status));
  }
  if (index < 0 || index >= count) {
    return fmt::format(
        "the driver has {} GPU{}; check CUDA_VISIBLE_DEVICES, and what nvidia-smi says", count,
        count == 1 ? "" : "s");
  }
  return diagnose_device(index);
}

}  // namespace

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return std::min(count, most_devices);
  const bool may_hide_one = status != cudaErrorNoDevice && driver_version() > 0;
  forget_error();
  return may_hide_one ? 1 : 0;
}

std::string diagnose(int index) {
  std::string reason = diagnose_system(index);
  forget_error();
  return reason;
}

const cudaDeviceProp& properties(Device device) {
  static const cudaDeviceProp assumed = [] {
    cudaDeviceProp h100{};
    h100.major = 9;
    h100.multiProcessorCount = 132;
    return h100;
  }();
  if (is_counting(device)) return assumed;
  static std::array<std::once_flag, most_devices> known;
  static std::array<cudaDeviceProp, most_devices> all;
  std::call_once(known.at(device.index), [&] {
    check(cudaGetDeviceProperties(&all.at(device.index), device.index), "cudaGetDeviceProperties");
  });
  return all.at(device.index);
}

std::string describe_device(Device device) {
  const cudaDeviceProp& gpu = properties(device);
  return fmt::format(
      "{}; compute capability {}.{}; {} multiprocessors; {} MiB; CUDA {} on a driver for {}",
      static_cast<const char*>(gpu.name), gpu.major, gpu.minor, gpu.multiProcessorCount,
      gpu.totalGlobalMem >> 20U, dotted(CUDART_VERSION), dotted(driver_version()));
}

void select(Device device) {
  if (is_counting(device)) return;
  // Always, because a new thread's device reads as 0 before any context is bound to the thread.
  check(cudaSetDevice(device.index), "cudaSetDevice");
}

}  // namespace stretto::cuda
