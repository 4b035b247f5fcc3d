#pragma once

#include <memory>
#include <utility>

#include "core/tape_link.h"
#include "tape/hooks.h"
#include "tape/leaf_writer.h"

namespace stretto {

class NarrowWeights;

/// Accumulates the gradient of a tensor that asked for one.
///
/// A buffer from `place_grad` is reused step after step. So callers see that memory through a
/// storage of its own, which moves away with its values if one still holds it when it is cleared.
class Leaf : public TapeVertex {
 public:
  bool is_leaf() const override { return true; }
  Tensor grad(int output) const override;
  void clear_grad(int output) override;
  void drop_grad();

  /// Converts as it copies, so a gradient in 16 bits costs no pass of its own.
  void accumulate(const Tensor& gradient, const Shape& strides, DType dtype,
                  LeafWriter* writer = nullptr);
  /// The placed buffer, if it holds no gradient yet and no hook must see one first.
  Tensor vacant_place() const {
    return is_placed() && !has_grad_ && hooks.empty() ? buffer_ : Tensor();
  }
  void mark_written();
  /// For the caller to add to. Undefined unless there is one of that type, on that device.
  Tensor gradient_to_change(DType dtype, Device device);

  bool is_placed() const { return lent_.defined(); }
  void place(const Tensor& buffer);
  void leave_place();

  GradientHooks hooks;
  std::weak_ptr<std::function<void()>> on_clear;
  std::pair<std::weak_ptr<NarrowWeights>, size_t> narrow_place;  ///< With its index there.

 private:
  void move_out() const;

  Tensor buffer_;
  Tensor lent_;  // Defined while the buffer is one from `place_grad`.
  bool has_grad_ = false;
};

inline Leaf& as_leaf(TapeVertex& vertex) { return static_cast<Leaf&>(vertex); }

}  // namespace stretto
