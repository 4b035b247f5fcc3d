#pragma once

// For a file with a CUDA kernel of your own. nvcc compiles it for a GPU, and any other compiler for
// the emulator.
#include <string>
#include <type_traits>

#include "stretto/cuda/device.cuh"
#include "stretto/kernels/plugin.h"

namespace stretto::kernels {

using cuda::shared_array;

/// In place of `kernel<<<grid, block, 0, stream>>>(arguments...)`, which only nvcc reads. It
/// selects the stream's GPU, does nothing with an empty grid, and throws an Error if the launch
/// fails.
template <class... Parameters>
void launch_grid(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                 Stream stream, std::type_identity_t<Parameters>... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  cudaError_t status = cudaSetDevice(stream.device.index);
  if (status == cudaSuccess) {
    status = cuda::launch_kernel(name, kernel, grid, block,
                                 static_cast<cudaStream_t>(stream.handle), arguments...);
  }
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Or the next library to ask would be told of it.
  throw Error(std::string(name) + ": " + cudaGetErrorString(status));
}

}  // namespace stretto::kernels
