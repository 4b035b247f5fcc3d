#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/images.cuh"
#include "stretto/core/kernels/planes.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// A block takes a warp's width of neighbouring planes, and each of its warps a share of the
/// pixels.
template <class T>
STRETTO_KERNEL void plane_sums_kernel(int64_t planes, int64_t channels, int64_t pixels,
                                      const T* input, const Wide<T>* pivots, const T* grad,
                                      Wide<T>* sums) {
  constexpr int warps = block_size / warp_size;
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  const int64_t plane = int64_t{blockIdx.x} * warp_size + threadIdx.x % warp_size;
  Wide<T> first = 0;
  Wide<T> second = 0;
  if (plane < planes) {
    const Wide<T> pivot = pivots[plane];
    const int64_t start = plane / channels * pixels * channels + plane % channels;
    for (int64_t pixel = warp; pixel < pixels; pixel += warps) {
      const int64_t at = start + pixel * channels;
      const Wide<T> deviation = convert<Wide<T>>(input[at]) - pivot;
      const Wide<T> weight = grad != nullptr ? convert<Wide<T>>(grad[at]) : deviation;
      first += weight;
      second += weight * deviation;
    }
  }
  auto* shares = shared_array<Wide<T>, 2 * block_size>();
  shares[threadIdx.x] = first;
  shares[block_size + threadIdx.x] = second;
  __syncthreads();
  if (warp >= 2 || plane >= planes) return;
  Wide<T> total = 0;
  for (int i = 0; i < warps; ++i)
    total += shares[warp * block_size + i * warp_size + threadIdx.x % warp_size];
  sums[warp * planes + plane] = total;
}

template <class T>
struct PlaneTerms {
  const T* input;
  const Wide<T>* pivot;
  const Wide<T>* slope;
  const Wide<T>* offset;
  const T* grad;
  const Wide<T>* scale;
};

template <class T, int Width>
STRETTO_KERNEL void plane_affine_kernel(Images images, int64_t channels, PlaneTerms<T> k,
                                        T* output) {
  for (int64_t at = thread_number() * Width; at < images.count(); at += thread_count() * Width) {
    const Place place = images.place_of(at);
    const int64_t plane = place.image * channels + place.channel;
    auto values = load<Width>(k.input + at);
#pragma unroll
    for (int i = 0; i < Width; ++i)
      values[i] = (values[i] - k.pivot[plane + i]) * k.slope[plane + i] + k.offset[plane + i];
    if (k.grad != nullptr) {
      const auto grad = load<Width>(k.grad + at);
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] += grad[i] * k.scale[plane + i];
    }
    store(output + at, values);
  }
}

void plane_sums(const PlaneSums& k, Stream stream) {
  const int64_t planes = k.pivot.numel();
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    launch(k, plane_sums_kernel<T>, ceil_div(planes, warp_size), stream, planes, k.input.size(1),
           k.input.numel() / planes, in<T>(k.input), in<Wide<T>>(k.pivot), in<T>(k.grad),
           out<Wide<T>>(k.sums));
  });
}

void plane_affine(const PlaneAffine& k, Stream stream) {
  with_channel_packs(
      {k.input, k.grad.defined() ? k.grad : k.input, k.output}, [&]<class T>(T, auto width) {
        using W = Wide<T>;
        launch(k, plane_affine_kernel<T, width>, blocks_for(k.input.numel() / width, stream),
               stream, Images(k.input), k.input.size(1),
               {in<T>(k.input), in<W>(k.pivot), in<W>(k.slope), in<W>(k.offset), in<T>(k.grad),
                in<W>(k.scale)},
               out<T>(k.output));
      });
}

}  // namespace

void add_planes(Table& table) {
  add(table, plane_sums);
  add(table, plane_affine);
}

}  // namespace stretto::cuda
