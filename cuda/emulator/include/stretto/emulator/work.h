#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// What device.cuh and the stand-ins for libraries ask of the emulator. Programs do not call it.
namespace stretto::emulator {

/// An address that is handed to the device, with the bytes that will be used from there, if known.
struct Pointer {
  const void* address;
  int64_t bytes = 0;
  int64_t alignment = 1;
};

/// Checks the pointers now, and queues `run`. The device's clock moves by `seconds` when that runs.
cudaError_t launch(const std::string& name, cudaStream_t stream,
                   const std::vector<Pointer>& pointers, std::function<void()> run,
                   double seconds = 1e-6);

/// The same for a grid of threads that each call `thread`.
cudaError_t launch_grid(const std::string& name, dim3 grid, dim3 block, size_t parameter_bytes,
                        cudaStream_t stream, const std::vector<Pointer>& pointers,
                        std::function<void()> thread);

/// Whether a word of a struct is an address at all.
bool is_address(uintptr_t word);

/// From work that is running. The next call that waits fails.
void fault(const std::string& what);

// From a kernel's threads.
void wait_for_block(int line);
int own_lane();
void exchange_in_warp(const void* given, void* taken, size_t bytes, int source_lane);
void* shared_memory(const void* key, size_t bytes);

}  // namespace stretto::emulator
