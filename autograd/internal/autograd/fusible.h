#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/autograd/operation.h"

namespace stretto {

/// What `compile` needs to know of an operation to make it part of a fused kernel. Such an
/// operation changes nothing and has one output. Together with the shapes and types of its tensors,
/// this says all that it does.
struct Fusible {
  enum class Kind : uint8_t { unary, binary, compare, where, convert, reduce, reshape, expand };

  bool is_view() const { return kind == Kind::reshape || kind == Kind::expand; }

  Kind kind{};
  uint8_t op = 0;                                  ///< A UnaryOp, BinaryOp, CompareOp or ReduceOp.
  DType computed{};                                ///< What the operands are converted to.
  std::array<std::optional<double>, 2> numbers{};  ///< In the places of undefined inputs.
  Shape dims{};                                    ///< Those that are reduced, in order.
};

/// While tracing: the `gradient` of a call with one output, fitted to the inputs as the tape fits
/// it.
Gradients traced_gradient(const Operation& operation, const Tensors& inputs, const Tensor& output,
                          const Tensor& grad, const std::vector<bool>& needs);

/// Whether nothing but this handle would notice a change to the elements.
bool is_exclusive(const Tensor& x);

}  // namespace stretto
