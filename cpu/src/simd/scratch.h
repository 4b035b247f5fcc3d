#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "stretto/core/storage.h"
#include "stretto/core/tensor.h"

namespace stretto::cpu::simd {

/// Per-channel arrays are padded with zeros to a multiple of this, so that whole vectors of any
/// width can be read from them.
inline constexpr int64_t widest_vector = 16;

/// Aligned floats from the caching allocator.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count)
      : storage_(allocate_host(count * int64_t{sizeof(float)})),
        data_(reinterpret_cast<float*>(storage_->mutable_data())) {}

  static Scratch zeros(int64_t count) {
    Scratch scratch(count);
    std::fill_n(scratch.data_, count, 0.0F);
    return scratch;
  }

  float* data() const { return data_; }

 private:
  std::shared_ptr<Storage> storage_;
  float* data_ = nullptr;
};

inline const float* floats_or_null(const Tensor& x) {
  return x.defined() ? x.data<float>() : nullptr;
}

inline float* mutable_floats_or_null(const Tensor& x) {
  return x.defined() ? x.mutable_data<float>() : nullptr;
}

}  // namespace stretto::cpu::simd
