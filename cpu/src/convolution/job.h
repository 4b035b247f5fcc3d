#pragma once

#include <cstdint>
#include <optional>

#include "simd/pixels.h"
#include "stretto/core/kernels/convolution.h"

// One routine serves both directions. Forward, the source is the layer's input and the result its
// output. Backward, the source is the output's gradient and the result the input's. The weights'
// gradient then comes from the same source, multiplied by the layer's input, the "partner", which
// lies just where the results do.
namespace stretto::cpu::convolution {

struct Extent {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
};

struct Job {
  bool is_backward = false;
  kernels::ConvGeometry geometry{};
  int64_t images = 0;
  Extent source_extent{};
  Extent result_extent{};

  simd::Reading source{};
  void* source_copy = nullptr;  ///< Gets each pixel of the source as it is read. Only at stride 1.
  std::optional<simd::Writing> result{};
  std::optional<simd::Reading> partner{};  ///< With `grad_weight`.

  Tensor weight{};
  Tensor grad_weight{};
  bool weight_may_recur = false;  ///< Whether the next call is likely to have the same values.

  Size2d kernel_size() const { return {weight.size(2), weight.size(3)}; }
};

}  // namespace stretto::cpu::convolution
