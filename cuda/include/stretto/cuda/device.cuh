#pragma once

// What a kernel may use of CUDA: the real thing under nvcc, and the emulator's under any other
// compiler.
#ifdef __CUDACC__
#include "stretto/cuda/nvidia.cuh"
#else
#include "stretto/emulator/device.cuh"
#endif
