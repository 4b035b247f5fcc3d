#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/grid.cuh"

namespace stretto::cuda {

/// Divides a block into teams, each of which works on one line of elements. Neighbouring threads
/// should read neighbouring memory, so they are either of one team or of neighbouring ones.
class Teams {
 public:
  /// For lines whose elements are neighbours.
  static Teams along(int64_t length) { return {fitting(ceil_div(length, 4), block_size), 1}; }
  /// For lines that run side by side, with up to `most` of them in a block unless they are short.
  static Teams across(int64_t lines, int64_t length, int most = warp_size) {
    const int count =
        std::max(fitting(lines, most), block_size / fitting(ceil_div(length, 4), block_size));
    return {block_size / count, count};
  }

  __host__ __device__ int size() const { return size_; }
  __host__ __device__ int count() const { return block_size / size_; }
  __device__ int member() const { return static_cast<int>(threadIdx.x) / gap_ % size_; }
  __device__ int team() const {
    return static_cast<int>(threadIdx.x) / (gap_ == 1 ? size_ : 1) % count();
  }

  /// The same as `merge`, for teams that each lie within a warp.
  template <class T, class Merge>
  __device__ T merge_in_warp(T value, const Merge& merge) const {
    for (int mask = gap_; mask < size_ * gap_ && mask < warp_size; mask *= 2)
      value = merge(value, shuffle_xor(value, mask));
    return value;
  }

  /// Gives each member the `merge` of all their values. The whole block must call it.
  template <class T, class Merge>
  __device__ T merge(T value, const Merge& merge) const {
    const int span = size_ * gap_;
    value = merge_in_warp(value, merge);
    if (span <= warp_size || size_ == 1) return value;

    const int thread = static_cast<int>(threadIdx.x);
    T* values = shared_array<T, block_size>();
    values[thread] = value;
    __syncthreads();
    const int step = gap_ > warp_size ? gap_ : warp_size;
    const T* own = values + thread / span * span + thread % step;
    value = own[0];
    for (int i = step; i < span; i += step) value = merge(value, own[i]);
    __syncthreads();
    return value;
  }

 private:
  Teams(int size, int gap) : size_(size), gap_(gap) {}

  static int fitting(int64_t count, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(count, most))));
  }

  int size_;
  int gap_;  // Between a team's threads.
};

}  // namespace stretto::cuda
