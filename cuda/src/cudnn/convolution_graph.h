#pragma once

#include <array>
#include <cstdint>

#include "cudnn/plans.h"
#include "stretto/core/kernels/convolution.h"

namespace stretto::cuda::cudnn {

enum class Pass : uint8_t { forward, backward_data, backward_weights };

/// The input, the weight and the output. In a backward pass, two of them are gradients.
using Operands = std::array<Tensor, 3>;

/// One pass of one convolution, as cuDNN is given it: all three tensors channels-last, and without
/// groups their channels padded to a whole number of aligned vectors, which tensor cores need.
struct Problem {
  Problem(Pass pass, DType dtype, const kernels::ConvGeometry& geometry, const Shape& input,
          const Shape& weight, const Shape& output);

  /// A grouped convolution has too few channels in each product to be sure to gain.
  Arithmetic arithmetic() const { return {dtype, geometry.groups == 1}; }

  Pass pass;
  DType dtype;
  kernels::ConvGeometry geometry;
  Shape input;
  Shape weight;
  Shape output;
};

/// Its tensors are the Operands, in their order.
Descriptor describe_operation(const Problem& problem);

}  // namespace stretto::cuda::cudnn
