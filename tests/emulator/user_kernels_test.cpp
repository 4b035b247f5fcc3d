#include "gpu/gpu.h"
#include "stretto/emulator/emulator.h"
#include "stretto/kernels/check.h"
#include "stretto/kernels/cuda.cuh"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

constexpr unsigned all_lanes = ~0U;

/// Fills rows of 64: a warp's running sum, its total, the next lane's index, and the block's
/// indices reversed.
__global__ void exchange_kernel(int* rows, int* extremes) {
  __shared__ std::array<int, 64> indices;
  const auto own = static_cast<int>(threadIdx.x);
  int running = own;
  for (int distance = 1; distance < warpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, running, distance);
    if (own % warpSize >= distance) running += earlier;
  }
  indices.at(own) = own;
  __syncwarp();
  __syncthreads();
  rows[own] = running;
  rows[64 + own] = __shfl_sync(all_lanes, running, warpSize - 1);
  rows[128 + own] = __shfl_down_sync(all_lanes, own, 1);
  rows[192 + own] = indices.at(63 - own);
  atomicMax(extremes, own);
  atomicMin(extremes + 1, -own);
}

enum class Slip : uint8_t { none, skips_the_last, overruns };
Slip slip = Slip::none;

__global__ void negate_kernel(const float* x, float* y, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = -x[i];
}

void add_negation(kernels::Plugin& plugin) {
  plugin.add<kernels::Unary>(
      DeviceType::gpu,
      {.name = "negation",
       .claims =
           [](const kernels::Unary& k) {
             return k.op == kernels::UnaryOp::negate && k.input.dtype() == DType::float32 &&
                    k.input.is_contiguous() && k.output.is_contiguous();
           },
       .run =
           [](const kernels::Unary& k, Stream stream) {
             const int64_t count = k.input.numel() + (slip == Slip::overruns ? 1 : 0) -
                                   (slip == Slip::skips_the_last ? 1 : 0);
             kernels::launch_grid("negate", negate_kernel, (count + 31) / 32, 32, stream,
                                  k.input.data<float>(), k.output.mutable_data<float>(), count);
           }});
}

}  // namespace

TEST_CASE("shuffles, atomics and __shared__ do as on a GPU") {
  const Tensor rows = empty({4, 64}, {DType::int32, gpu});
  const Tensor extremes = zeros({2}, {DType::int32, gpu});
  kernels::launch_grid("exchange", exchange_kernel, 1, 64, current_stream(gpu),
                       rows.mutable_data<int>(), extremes.mutable_data<int>());
  const std::vector<int> values = rows.to_vector<int>();
  for (int own = 0; own < 64; ++own) {
    const int first = own / 32 * 32;
    CHECK(values[own] == (first + own) * (own - first + 1) / 2);
    CHECK(values[64 + own] == (2 * first + 31) * 16);
    CHECK(values[128 + own] == std::min(own + 1, first + 31));
    CHECK(values[192 + own] == 63 - own);
  }
  CHECK(extremes.to_vector<int>() == std::vector{63, -63});
}

TEST_CASE("a user's CUDA kernel passes when it is right, and its slips are named") {
  const kernels::Plugin plugin(add_negation);
  const auto verdict_with = [](Slip made) {
    slip = made;
    return kernels::check_plugins({.device = gpu}).at(0);
  };
  CHECK(verdict_with(Slip::none).passed());
  CHECK_MENTIONS(to_string(verdict_with(Slip::skips_the_last)), "negation", "nan");
  CHECK(emulator::take_violations().empty());
  CHECK(!verdict_with(Slip::overruns).passed());
  CHECK_MENTIONS(emulator::take_violations().at(0), "negate");
}

}  // namespace stretto::testing
