#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/memory/views.h"
#include "stretto/core/tensor.h"

namespace stretto {

/// Walks N tensors of one shape together, in the memory order of the first, as runs in which each
/// has a constant step. Dimensions are merged where they can be, so dense tensors are one run.
template <size_t N>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, N>;

  template <class... Others>
  explicit StridedLoop(const Tensor& first, const Others&... others) : size_(first.numel()) {
    const Shape order = views::memory_order(first);
    sizes_[0] = 1;
    for (int place = order.size() - 1; place >= 0; --place) {
      const auto dim = static_cast<int>(order[place]);
      add_dimension(first.shape()[dim], {first.strides()[dim], others.strides()[dim]...});
    }
  }

  /// In row-major order instead.
  StridedLoop(const Shape& shape, const Shape& strides)
    requires(N == 1)
      : size_(shape.numel()) {
    sizes_[0] = 1;
    for (int dim = shape.size() - 1; dim >= 0; --dim) add_dimension(shape[dim], {strides[dim]});
  }

  int64_t size() const { return size_; }
  /// Each tensor's step within a run.
  const Offsets& steps() const { return strides_[0]; }

  // The merged dimensions, the fastest first.
  int rank() const { return rank_; }
  int64_t size(int dim) const { return sizes_[dim]; }
  const Offsets& strides(int dim) const { return strides_[dim]; }

  /// Calls `visit(offsets, length)` for the runs that make up elements [begin, end).
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, Shape::max_rank> place{};
    Offsets offsets{};
    const auto move = [&](int dim, int64_t distance) {
      place[dim] += distance;
      for (size_t i = 0; i < N; ++i) offsets[i] += distance * strides_[dim][i];
    };
    int dim = 0;
    for (int64_t rest = begin; rest > 0; rest /= sizes_[dim++]) move(dim, rest % sizes_[dim]);
    while (true) {
      const int64_t length = std::min(sizes_[0] - place[0], end - begin);
      visit(std::as_const(offsets), length);
      begin += length;
      if (begin == end) return;
      for (dim = 0; dim == 0 || place[dim] == sizes_[dim]; ++dim) {
        move(dim, -place[dim]);
        move(dim + 1, 1);
      }
    }
  }

  /// Calls `visit(offsets)` for each of elements [begin, end).
  template <class Visit>
  void for_each(int64_t begin, int64_t end, const Visit& visit) const {
    for_each_run(begin, end, [&, steps = steps()](Offsets offsets, int64_t length) {
      for (; length > 0; --length) {
        visit(offsets);
        for (size_t i = 0; i < N; ++i) offsets[i] += steps[i];
      }
    });
  }

 private:
  void add_dimension(int64_t size, const Offsets& strides) {
    if (size == 1) return;
    const int last = rank_ - 1;
    bool continues = true;
    for (size_t i = 0; i < N; ++i) continues &= strides[i] == strides_[last][i] * sizes_[last];
    if (continues) {
      sizes_[last] *= size;
      return;
    }
    const int dim = sizes_[last] == 1 ? last : rank_++;
    sizes_[dim] = size;
    strides_[dim] = strides;
  }

  int64_t size_;
  int rank_ = 1;
  std::array<int64_t, Shape::max_rank> sizes_{};
  std::array<Offsets, Shape::max_rank> strides_{};
};

template <class... Others>
StridedLoop(const Tensor&, const Others&...) -> StridedLoop<sizeof...(Others) + 1>;

}  // namespace stretto
