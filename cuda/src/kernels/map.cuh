#pragma once

#include <algorithm>
#include <utility>

#include "kernels/grid.cuh"
#include "kernels/offsets.cuh"

// One kernel for all that is elementwise, over any strides. It moves 16 bytes at a time wherever
// the fastest dimension allows, broadcast operands included.
namespace stretto::cuda {

/// An operand, read as Wide<T>. In place of 16-bit elements it may have one float32.
template <class T>
struct Source {
  static constexpr int widest = vector_width<T>;

  explicit Source(const Tensor& x) : data(x.raw_data()), is_float32(x.dtype() == DType::float32) {}

  template <int Width>
  __device__ Pack<Wide<T>, Width> read(int64_t offset, int64_t step) const {
    const T* first = static_cast<const T*>(data) + offset;
    if constexpr (is_narrow<T>) {
      if (is_float32) return repeated<Width>(*static_cast<const float*>(data));
    }
    return step == 0 ? repeated<Width>(convert<Wide<T>>(*first)) : load<Width>(first);
  }

  template <int Width>
  __device__ static Pack<Wide<T>, Width> repeated(Wide<T> value) {
    return make_pack<Width>([value](int) { return value; });
  }

  const void* data;
  bool is_float32;
};

/// The pack of `function` of each lane of the others.
template <class Function, int Width, class... T>
__device__ auto lanewise(const Function& function, const Pack<T, Width>&... packs) {
  return make_pack<Width>([&](int lane) { return function(packs[lane]...); });
}

template <int Width, class Function, class Output, size_t N, size_t... I, class... Sources>
__device__ void map_pack(const Function& function, Output* output, const Walk<N>& walk, int64_t i,
                         std::index_sequence<I...>, const Sources&... sources) {
  const auto at = walk(i);
  store(output + at[0],
        function(sources.template read<Width>(at[I + 1], walk.strides[0][I + 1])...));
}

template <int Width, class Function, class Output, class... Sources>
STRETTO_KERNEL void map_kernel(const __grid_constant__ Walk<sizeof...(Sources) + 1> walk,
                               int64_t begin, int64_t end, Function function, Output* output,
                               Sources... sources) {
  for (int64_t i = begin + thread_number() * Width; i < end; i += thread_count() * Width) {
    map_pack<Width>(function, output, walk, i, std::index_sequence_for<Sources...>(), sources...);
  }
}

/// How many of the first elements can go in packs of `width`.
template <size_t N>
int64_t packable_count(const Walk<N>& walk, const std::array<Tensor, N>& tensors, int width) {
  for (size_t i = 0; i < N; ++i) {
    const int64_t step = walk.strides[0][i];
    if (step == 0 && i > 0) continue;
    if (step != 1 || !is_aligned(tensors[i], width)) return 0;
    for (int dim = 1; dim < walk.rank; ++dim) {
      if (walk.strides.at(dim)[i] % width != 0) return 0;
    }
  }
  if (walk.sizes[0].value() % width == 0) return walk.count;
  constexpr int64_t worth_two_launches = 4096;
  return walk.rank == 1 && walk.count >= worth_two_launches ? walk.count / width * width : 0;
}

/// Stores `function(packs of the inputs)`, where each input is read through its one of `Sources`.
template <class Output, class... Sources, class Function, class... Tensors>
void map(const Label& label, Stream stream, const Function& function, const Tensor& output,
         const Tensors&... inputs) {
  constexpr int width = std::min({vector_width<Output>, Sources::widest...});
  const auto walk = walk_over(output, inputs...);
  const int64_t packed = packable_count(walk, {output, inputs...}, width);
  launch(label, map_kernel<width, Function, Output, Sources...>, blocks_for(packed / width, stream),
         stream, walk, 0, packed, function, out<Output>(output), Sources(inputs)...);
  launch(packed > 0 ? Label(label.name()) : label, map_kernel<1, Function, Output, Sources...>,
         blocks_for(walk.count - packed, stream), stream, walk, packed, walk.count, function,
         out<Output>(output), Sources(inputs)...);
}

}  // namespace stretto::cuda
