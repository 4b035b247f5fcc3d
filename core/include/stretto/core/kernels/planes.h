#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// A plane is one channel of one image. Images are [N, C, H, W], channels-last without gaps, with no
// size 0. The other tensors have a number for each plane; they are contiguous, and float32 unless
// the images are float64. Group norm and its gradient are made of these two kernels.
namespace stretto::kernels {

/// With d = input - pivot, the sums over each plane of u and of u * d, where u is `grad`, or else
/// d.
struct PlaneSums {
  static constexpr const char* name = "plane_sums";
  Tensor input{};
  Tensor pivot{};  ///< [N, C]
  Tensor grad{};
  Tensor sums{};  ///< [2, N, C]
};

/// output = (input - pivot) * slope + offset + grad * scale, where the last term is optional.
struct PlaneAffine {
  static constexpr const char* name = "plane_affine";
  Tensor input{};
  Tensor pivot{};
  Tensor slope{};
  Tensor offset{};
  Tensor grad{};
  Tensor scale{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
