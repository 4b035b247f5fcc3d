#pragma once

#include <cstdint>

#include "stretto/core/kernels/elementwise.h"

namespace stretto {

/// For one backward pass, gathers the copies of gradients into their leaves. Most are so small that
/// a launch for each would take a GPU longer than the copying.
class LeafWriter {
 public:
  /// `fills_leaves` is false for a pass that only returns its gradients.
  explicit LeafWriter(bool fills_leaves);
  LeafWriter(const LeafWriter&) = delete;
  LeafWriter& operator=(const LeafWriter&) = delete;
  ~LeafWriter();

  void copy_later(const Tensor& gradient, const Tensor& buffer);
  void flush();

  /// Before anything may look at a leaf's gradient.
  static void flush_current();
  /// Whether the calling thread's innermost pass stores gradients in leaves.
  static bool is_filling_leaves() { return current != nullptr && current->fills_leaves_; }

 private:
  static inline thread_local LeafWriter* current = nullptr;

  bool fills_leaves_;
  LeafWriter* outer_;
  kernels::CopyMany waiting_;
  int64_t waiting_bytes_ = 0;
};

}  // namespace stretto
