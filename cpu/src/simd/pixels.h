#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "range.h"
#include "simd/channel_totals.h"
#include "simd/prefetcher.h"
#include "stretto/core/kernels/batch_norm.h"

// All that batch norm, ReLU and residuals do to a pixel is done as it moves between images in
// memory and a small buffer in the cache. Convolutions work on such buffers, and so get these steps
// without a pass over memory. Images are channels-last, in float32 or bfloat16; buffers are
// float32.
namespace stretto::cpu::simd {

inline bool is_pixel_type(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16;
}

inline const void* data_or_null(const Tensor& x) { return x.defined() ? x.raw_data() : nullptr; }
inline void* mutable_data_or_null(const Tensor& x) {
  return x.defined() ? x.mutable_raw_data() : nullptr;
}

/// One panel of some consecutive rows of pixels, and the buffer for each row.
struct PixelRows {
  int64_t panel = 0;
  int64_t first_pixel = 0;
  int64_t width = 0;
  std::span<float* const> buffers{};
};

/// Images, and what is done to them on the way in. A null pointer leaves a step out.
struct Reading {
  static Reading plain(const Tensor& images);
  /// What BatchNormApply makes; or the input itself, if `norm` is undefined.
  static Reading normalized(const Tensor& input, const Tensor& norm, const Tensor& residual,
                            bool relu);
  /// What BatchNormBackward makes.
  static Reading norm_gradient(const kernels::NormGradient& gradient);

  /// With `copy`, images that also get the values.
  void read(const PixelRows& rows, void* copy = nullptr) const;
  void prefetch(Range pixels, Prefetcher& prefetcher) const;

  DType dtype = DType::float32;
  int64_t channels = 0;
  const void* values = nullptr;

  const float* norm = nullptr;
  const void* residual = nullptr;
  bool relu = false;
  bool rounds = false;  ///< Whether the buffer gets the values as the images' type would hold them.

  const void* norm_input = nullptr;
  /// Four rows of channels, that give values * [0] + (norm_input - [1]) * [2] + [3].
  std::vector<float> coefficients{};
};

/// Images, and what is done to them on the way out.
struct Writing {
  /// `result` may be undefined, to get only the totals.
  Writing(const Tensor& like, const Tensor& result);

  /// What BatchNormReduce does. The ReLU's sign is that of `output` if it is defined, and is
  /// otherwise worked out again.
  void reduce_for_norm(const Tensor& input, const Tensor& norm, const Tensor& residual,
                       const Tensor& output, bool relu);

  bool has_totals() const { return wants_moments || norm_input != nullptr; }
  /// `totals` has one for each panel, if `has_totals`.
  void write(const PixelRows& rows, std::span<PanelTotals> totals) const;
  void prefetch(Range pixels, Prefetcher& prefetcher) const;

  DType dtype;
  int64_t channels;
  void* result;

  // Only one of these three is done.
  std::vector<float> bias{};
  bool wants_moments = false;
  const void* norm_input = nullptr;

  const void* addend = nullptr;  ///< Added first. It may be the result. Not with bias or moments.
  const float* norm_mean = nullptr;
  /// The gradient passes where norm_input * [0] + [1] + gate_addend is positive.
  std::vector<float> gate{};
  const void* gate_addend = nullptr;
  bool gates_on_output = false;  ///< Whether `gate_addend` is the ReLU's own output.
};

}  // namespace stretto::cpu::simd
