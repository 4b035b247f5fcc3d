#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/images.cuh"

namespace stretto::cuda {
namespace {

template <class T>
struct Unpadded {
  const T* data;
  int64_t images;
  int64_t channels;
  Place strides;
};

template <class T, int Width>
STRETTO_KERNEL void pad_channels_kernel(Unpadded<T> from, Images padded, T* output) {
  for (int64_t offset = thread_number() * Width; offset < padded.count();
       offset += thread_count() * Width) {
    const Place at = padded.place_of(offset);
    const int64_t pixel =
        at.image * from.strides.image + at.row * from.strides.row + at.column * from.strides.column;
    store(output + offset, make_pack<Width>([&](int c) {
            const bool is_there = at.image < from.images && at.channel + c < from.channels;
            return is_there
                       ? load<1>(from.data + pixel + (at.channel + c) * from.strides.channel)[0]
                       : Wide<T>{};
          }));
  }
}

}  // namespace

void pad_channels(const Tensor& x, const Tensor& padded, Stream stream) {
  with_float_type(x.dtype(), [&]<class T>(T) {
    constexpr int width = vector_width<T>;
    launch(
        {"pad_channels", {x, padded}}, pad_channels_kernel<T, width>,
        blocks_for(padded.numel() / width, stream), stream,
        Unpadded<T>{
            in<T>(x), x.size(0), x.size(1), {x.stride(0), x.stride(2), x.stride(3), x.stride(1)}},
        Images(padded), out<T>(padded));
  });
}

}  // namespace stretto::cuda
