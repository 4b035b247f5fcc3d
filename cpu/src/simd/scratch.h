#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/memory/storage.h"
#include "core/rounding.h"

namespace stretto::cpu::simd {

/// Kernels take channels a panel at a time: a cache line of floats, and the widest vector.
inline constexpr int64_t panel_width = 16;

constexpr int64_t panels_for(int64_t channels) { return ceil_div(channels, panel_width); }

/// The last panel may be short.
constexpr int64_t channels_in_panel(int64_t panel, int64_t channels) {
  return std::min(panel_width, channels - panel * panel_width);
}

/// Aligned floats from the caching allocator.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count)
      : storage_(allocate_host(count * int64_t{sizeof(float)})),
        data_(reinterpret_cast<float*>(storage_->mutable_data())) {}

  float* data() const { return data_; }

 private:
  std::shared_ptr<Storage> storage_;
  float* data_ = nullptr;
};

}  // namespace stretto::cpu::simd
