#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "autograd/fusible.h"
#include "core/check.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/convolution.h"
#include "stretto/autograd/losses.h"
#include "stretto/autograd/operation.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/random.h"

// What the operations share: checks of their arguments, and steps that are not recorded.
namespace stretto {

using Specs = std::vector<TensorSpec>;
using Attributes = std::vector<Attribute>;

/// `apply`, for the first output.
inline Tensor apply_one(const Operation& operation, Tensors inputs) {
  return std::move(operation(std::move(inputs))[0]);
}

/// Returns `work()`. An error from the operations within it then starts with `prefix`, which names
/// the one that the user called.
template <class Work>
auto as_part_of(std::string_view prefix, const Work& work) try {
  return work();
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  fail("{}: {}", prefix, error.what());
}

/// `x`, or an error that says `problem` unless all of `condition` holds. It waits for the device,
/// and so checks nothing in a Graph.
Tensor provided_that(const Tensor& x, const Tensor& condition, std::string problem);

/// Undefined tensors are skipped.
void check_same_device(std::string_view op, const Tensor& first,
                       std::initializer_list<Tensor> others);
void check_same_type_and_device(std::string_view op, const Tensor& first,
                                std::initializer_list<Tensor> others);
void check_floating(std::string_view op, const Tensor& x);
void check_boolean(std::string_view op, const Tensor& mask);
/// As int64.
Tensor as_indices(std::string_view op, const Tensor& index);
/// Counted from the front, in order; and all of them if `dims` lists none.
Shape chosen_dims(std::string_view op, const Shape& shape, const Dims& dims);
/// While gradients are enabled, refuses a view that an assignment to another has left behind.
void check_current(std::string_view op, const Tensor& x);
/// Checks that a tensor may be changed in place, unrecorded. `source` may be undefined.
void check_writable(std::string_view op, const Tensor& destination, const Tensor& source);
inline constexpr const char* changes_in_place = "the function changes a tensor in place";
/// Floating-point, [N, C, H, W] and not empty.
void check_images(std::string_view op, const Tensor& x);
void check_at_least(std::string_view op, std::string_view what, Size2d value, int64_t least);

/// Checks a convolution's arguments, and returns the shape of its result.
Shape conv_output_shape(std::string_view op, const TensorSpec& x, const Tensor& weight,
                        const ConvOptions& options);
kernels::ConvGeometry geometry_of(const ConvOptions& options);
/// `weight` in one of the two layouts that kernels take.
Tensor packed_weight(const Tensor& weight);
/// A convolution's weights under autocast.
Tensor autocast_filters(const Tensor& weight);

/// With the type and the device of `like`.
Tensor as_tensor(const Operand& value, const Tensor& like);
/// int64, on the device of `like`.
Tensor positions(int64_t count, const Tensor& like);
/// float32 for a tensor of 16 bits, whose partial results would overflow or lose their digits.
Tensor at_least_float32(const Tensor& x);
/// `function` of a floating-point `x`, computed in at least float32. Under autocast it stays so.
Tensor computed_wide(std::string_view op, const Tensor& x,
                     const std::function<Tensor(const Tensor&)>& function);
/// x ^ (1 / p), with the gradient 0 where it is 0, as a norm has.
Tensor root_of(const Tensor& x, double p);
/// Kernels take no empty batch, so `function` gets one sample of zeros, which is then dropped.
Tensor of_empty_batch(const Tensor& x, const std::function<Tensor(const Tensor&)>& function);
inline bool is_empty_batch(const Tensor& x) { return x.dim() > 0 && x.size(0) == 0; }

/// Channels-last; undefined if `x` is.
Tensor as_images(const Tensor& x);
/// Whether a plug-in implements that kernel, or its backward pass. It is then given only the plain
/// forms.
bool has_custom_kernel(Device device, std::string_view kernel);
/// Uninitialized and channels-last, with the type and device of `x`.
Tensor new_images(const Shape& shape, const Tensor& x);

/// Unrecorded and contiguous, with all dimensions but the last merged; undefined if `x` is.
Tensor as_matrix(const Tensor& x);
/// `vector`, contiguous, in the type in which kernels compute on `x`.
Tensor widened_vector(const Tensor& vector, const Tensor& x);
/// Checks the probability, and takes the random state for a mask of `elements`. Undefined if
/// nothing is dropped.
Tensor draw_dropout(std::string_view op, double probability, int64_t elements, Device device);
/// What a kernel's DropoutMask multiplies the elements of `like` by, in row-major order.
Tensor dropout_factors(double probability, const Tensor& state, const TensorSpec& like);

/// The name of the operation that `narrowed` records.
inline constexpr const char* narrowing_name = "narrow";
/// A copy in a 16-bit type, which nothing may write to, since it may be one that an optimizer
/// keeps.
Tensor narrowed(const Tensor& x, DType dtype, std::optional<Layout> layout);

/// `x` in the type that autocast gives to the operands of products. If that takes a copy, the copy
/// has `layout`. Undefined if `x` is.
Tensor autocast_narrow(const Tensor& x, std::optional<Layout> layout = std::nullopt);
/// `x` in float32, if it has 16 bits and autocast is on. Undefined if `x` is.
Tensor autocast_wide(const Tensor& x);

/// For an operation that keeps all its inputs: the gradient of its decomposition.
Gradients differentiate_decomposition(const Operation& operation, const Tensors& grads,
                                      const GradientContext& context);

Tensor reduced_losses(const Tensor& losses, Reduction reduction);

/// The adjoint of a convolution: the gradient of its input, which has `shape`.
Tensor conv_input_gradient(const Tensor& grad, const Tensor& weight, const Shape& shape,
                           const ConvOptions& options);
/// `interpolate` along one dimension, where output i lies at i * step + origin.
Tensor interpolate_cubic(const Tensor& x, int dim, int64_t size, double step, double origin);

/// The gradient of `gather`: zeros of `shape`, with `source` added at `index`.
Tensor scatter_sum(const Tensor& source, int dim, const Tensor& index, const Shape& shape);

/// Promotes, broadcasts and launches, unrecorded. The result goes to `output`.
void launch_binary(std::string_view op, kernels::BinaryOp kind, const Operand& a, const Operand& b,
                   const Tensor& output);

}  // namespace stretto
