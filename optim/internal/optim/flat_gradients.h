#pragma once

#include "optim/flat_layout.h"

namespace stretto::optim {

/// The gradients of all parameters, laid end to end. A subclass may keep only part of them.
class FlatGradients {
 public:
  /// Places each parameter's gradient in `whole`, if that is defined.
  FlatGradients(const FlatLayout& layout, Tensor whole);
  FlatGradients(const FlatGradients&) = delete;
  FlatGradients& operator=(const FlatGradients&) = delete;
  virtual ~FlatGradients() = default;

  virtual bool has(size_t parameter) const { return layout_[parameter].parameter.grad().defined(); }
  /// Follows `clear_grad` on every parameter.
  virtual void clear() {}

  /// All gradients, with zeros for a parameter that has none.
  virtual const Tensor& whole();
  /// What is kept: all of them if `is_whole`. A parameter that has none may show an earlier one.
  virtual const Tensor& held() { return whole_; }
  bool is_whole() const { return whole_.defined(); }
  /// Zeroes those earlier ones.
  void clear_stale() const;

 protected:
  void place_in_whole() const;

  const FlatLayout& layout_;
  Tensor whole_;
};

}  // namespace stretto::optim
