// A CUDA kernel of your own: softmax along rows, with a block for each row.
//
//   stretto bench ops softmax --device gpu --precision fp32 --plugin cuda_kernel.so
//
// cuda_kernel_test.cpp runs the same file in the emulator, without a GPU.

#include <cmath>
#include <stretto/kernels/cuda.cuh>

using namespace stretto;

namespace {

constexpr int threads = 128;
constexpr int warps = threads / 32;

/// Gives every thread of the block the combination of all their values.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
  auto* by_warp = kernels::shared_array<float, warps>();
  for (int mask = 16; mask > 0; mask /= 2)
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, mask));
  __syncthreads();  // The last call's values may still be being read.
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = by_warp[0];
  for (int warp = 1; warp < warps; ++warp) value = combine(value, by_warp[warp]);
  return value;
}

__global__ void softmax_rows(const float* input, float* output, int64_t length) {
  const float* x = input + blockIdx.x * length;
  float* y = output + blockIdx.x * length;
  float largest = -INFINITY;
  for (int64_t i = threadIdx.x; i < length; i += threads) largest = fmaxf(largest, x[i]);
  largest = across_block(largest, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
  for (int64_t i = threadIdx.x; i < length; i += threads) total += expf(x[i] - largest);
  total = across_block(total, [](float a, float b) { return a + b; });
  for (int64_t i = threadIdx.x; i < length; i += threads) y[i] = expf(x[i] - largest) / total;
}

bool is_along_rows(const kernels::Softmax& k) {
  return !k.log && k.input.dtype() == DType::float32 && k.dim == k.input.dim() - 1 &&
         k.input.numel() > 0 && k.input.is_contiguous() && k.output.is_contiguous();
}

void row_softmax(const kernels::Softmax& k, Stream stream) {
  const int64_t length = k.input.size(-1);
  kernels::launch_grid("softmax_rows", softmax_rows, k.input.numel() / length, threads, stream,
                       k.input.data<float>(), k.output.mutable_data<float>(), length);
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): cuda_kernel_test.cpp calls it too.
void add_row_softmax(kernels::Plugin& plugin) {
  plugin.add<kernels::Softmax>(
      DeviceType::gpu, {.name = "row_softmax", .claims = is_along_rows, .run = row_softmax});
  // Rows that keep every warp busy, which those of Stretto's own cases are too short for.
  plugin.add_case({.expression = "softmax(a, -1)",
                   .inputs = {{.shape = {5, 333}, .low = -4, .high = 4}},
                   .run = [](kernels::OpCase::Args x) { return softmax(x[0], -1); }});
}

STRETTO_PLUGIN(add_row_softmax);
