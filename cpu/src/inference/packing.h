#pragma once

#include "core/kernels/packed.h"

namespace stretto::cpu::inference {

/// A layer's weights in panels, with any norm folded in.
class Panels {
 public:
  /// With a `tile_size` they are transformed for Winograd's tiles of that size, and each panel has
  /// a matrix for each point. Otherwise its rows run over the taps, and within each over the
  /// channels.
  Panels(const std::array<Tensor, PackedConv2d::count>& parameters, double eps,
         int64_t tile_size = 0);

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  int64_t bytes() const { return count_ * size_ * int64_t{sizeof(float)}; }
  const float* panel(int64_t index) const { return values_ + count_ * width_ + index * size_; }
  const float* bias(int64_t index) const { return values_ + index * width_; }

 private:
  int64_t width_;
  int64_t count_;
  int64_t size_;
  Tensor packed_;
  const float* values_;
};

}  // namespace stretto::cpu::inference
