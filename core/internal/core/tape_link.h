#pragma once

#include <memory>

#include "stretto/core/tensor.h"

namespace stretto {

/// What gradients flow into: a leaf's accumulator, or a recorded operation. The autograd module
/// defines both, and the members of Tensor that need them.
class TapeVertex {
 public:
  virtual ~TapeVertex() = default;

  virtual bool is_leaf() const = 0;
  virtual Tensor grad(int output) const = 0;
  virtual void clear_grad(int output) = 0;
};

/// All that a tensor knows of the tape.
struct TapeLink {
  static TapeLink& of(const Tensor& x);
  /// Whether no other handle would notice a change of its link.
  static bool is_only_handle(const Tensor& x);
  /// For a tensor into which `result` has been copied: it takes over that one's link.
  static void assign(const Tensor& x, const Tensor& result);
  /// Whether that has since been done to another view of its memory.
  static bool is_outdated(const Tensor& x);

  std::shared_ptr<TapeVertex> vertex{};
  int output = 0;  ///< Which of the operation's outputs the tensor is.
  bool requires_grad = false;
};

}  // namespace stretto
