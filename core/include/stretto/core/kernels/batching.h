#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

/// The columns of AssembleImages' `picks`. Output pixel (i, j) is pixel (top + i, left + j) of the
/// sample. A flip then reverses each row of the output.
enum PickColumn : uint8_t { pick_sample, pick_top, pick_left, pick_flip, pick_columns };

/// A place less than `size` beyond either end, mirrored about that end's pixel.
constexpr int64_t reflected(int64_t place, int64_t size) {
  return place < 0 ? -place : place >= size ? 2 * size - 2 - place : place;
}

/// Gathers, crops, flips and normalizes a batch of images. Images are channels-last without gaps,
/// and the other tensors contiguous.
struct AssembleImages {
  static constexpr const char* name = "assemble_images";
  Tensor pixels{};       ///< uint8 [N, C, H, W]
  Tensor labels{};       ///< int64 [N]
  Tensor levels{};       ///< float32 [C, 256]: what each byte becomes.
  Tensor picks{};        ///< int64 [B, 4]
  Tensor inputs{};       ///< float32 [B, C, H, W]
  Tensor targets{};      ///< int64 [B]
  bool reflect = false;  ///< Outside an image lies its mirror image, and not bytes of 0.
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
