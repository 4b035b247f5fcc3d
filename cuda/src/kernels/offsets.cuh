#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/memory/strided_loop.h"
#include "kernels/numbers.cuh"

namespace stretto::cuda {

/// Divides numbers that are not negative. A GPU has no instruction for that, so below 2^31 it is
/// done by a multiplication, by Granlund and Montgomery's method.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value) : value_(std::max<int64_t>(value, 1)) {
    if (value_ >= small) return;
    shift_ = std::bit_width(static_cast<uint64_t>(value_ - 1));
    magic_ = static_cast<uint32_t>((((int64_t{1} << shift_) - value_) << 32) / value_ + 1);
  }

  __host__ __device__ int64_t value() const { return value_; }

  __device__ int64_t quotient(int64_t n) const {
    if ((n | value_) >= small) return n / value_;
    const auto low = static_cast<uint32_t>(n);
    return (static_cast<uint32_t>((uint64_t{low} * magic_) >> 32U) + low) >> shift_;
  }

  /// Divides `n`, and returns the remainder.
  __device__ int64_t take(int64_t& n) const {
    const int64_t whole = n;
    n = quotient(whole);
    return whole - n * value_;
  }

 private:
  static constexpr int64_t small = int64_t{1} << 31;

  int64_t value_ = 1;
  uint32_t magic_ = 1;
  uint32_t shift_ = 0;
};

/// Where the i-th element of a StridedLoop lies in each of its N tensors.
template <size_t N>
struct Walk {
  using Offsets = std::array<int64_t, N>;

  explicit Walk(const StridedLoop<N>& loop) : count(loop.size()), rank(loop.rank()) {
    for (int dim = 0; dim < rank; ++dim) {
      sizes.at(dim) = Divisor(loop.size(dim));
      strides.at(dim) = loop.strides(dim);
    }
  }

  __device__ Offsets operator()(int64_t i) const {
    Offsets offsets{};
#pragma unroll 1
    for (int dim = 0; dim < rank; ++dim) {
      const int64_t index = dim + 1 < rank ? sizes[dim].take(i) : i;
#pragma unroll
      for (size_t tensor = 0; tensor < N; ++tensor) offsets[tensor] += index * strides[dim][tensor];
    }
    return offsets;
  }

  int64_t count;
  int64_t rank;
  std::array<Divisor, Shape::max_rank> sizes{};
  std::array<Offsets, Shape::max_rank> strides{};
};

template <class... Others>
Walk<sizeof...(Others) + 1> walk_over(const Tensor& first, const Others&... others) {
  return Walk(StridedLoop(first, others...));
}

/// The first element of each line of `x` along `dim`.
inline Tensor line_starts(const Tensor& x, int dim) { return views::narrow(x, dim, 0, 1); }

}  // namespace stretto::cuda
