#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/convolution.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/random.h"

// What the operations share: checks of their arguments, and steps that are not recorded.
namespace stretto {

/// Undefined tensors are skipped.
void check_same_device(std::string_view op, const Tensor& first,
                       std::initializer_list<Tensor> others);
void check_same_type_and_device(std::string_view op, const Tensor& first,
                                std::initializer_list<Tensor> others);
void check_floating(std::string_view op, const Tensor& x);
/// Floating-point, [N, C, H, W] and not empty.
void check_images(std::string_view op, const Tensor& x);
void check_at_least(std::string_view op, std::string_view what, Size2d value, int64_t least);

/// Checks a convolution's arguments, and returns the shape of its result.
Shape conv_output_shape(std::string_view op, const Tensor& x, const Tensor& weight,
                        const ConvOptions& options);
kernels::ConvGeometry geometry_of(const ConvOptions& options);
/// `weight` in one of the two layouts that kernels take.
Tensor packed_weight(const Tensor& weight);
/// A convolution's weights under autocast.
Tensor autocast_filters(const Tensor& weight);

/// Detached and channels-last; undefined if `x` is.
Tensor as_images(const Tensor& x);
/// Uninitialized and channels-last, with the type and device of `x`.
Tensor new_images(const Shape& shape, const Tensor& x);

/// Detached and contiguous, with all dimensions but the last merged; undefined if `x` is.
Tensor detached_rows(const Tensor& x);
/// `vector`, detached and contiguous, in the type in which kernels compute on `x`.
Tensor widened_vector(const Tensor& vector, const Tensor& x);
/// Checks the probability, and takes the random numbers for a mask of `elements`.
kernels::DropoutMask draw_dropout(std::string_view op, double probability, int64_t elements,
                                  Device device);

/// Copies `x` into `destination`, and records that.
Tensor copied_to(std::string_view op, const Tensor& x, const Tensor& destination);

/// `x` in the type that autocast gives to the operands of products. If that takes a copy, the copy
/// has `layout`. Undefined if `x` is.
Tensor autocast_narrow(const Tensor& x, std::optional<Layout> layout = std::nullopt);
/// `x` in float32, if it has 16 bits and autocast is on.
Tensor autocast_wide(const Tensor& x);

/// `record` for a view. It holds no activations, so any number of backward passes may go through
/// it.
Tensor record_view(std::string_view name, const Tensor& input, const Tensor& view,
                   BackwardFunction backward);

/// Promotes, broadcasts and launches. The result goes to `output`, if that is defined.
Tensor apply_binary(std::string_view op, kernels::BinaryOp kind, const Operand& a, const Operand& b,
                    const Tensor& output = {});

}  // namespace stretto
