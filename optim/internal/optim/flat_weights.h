#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "autograd/narrow_weights.h"
#include "optim/flat_layout.h"

namespace stretto::optim {

/// The values of all parameters, laid end to end.
///
/// A parameter moves in, with its views. One that cannot move, because it is part of a larger
/// tensor or the host program uses its memory, is *shared*: its place holds a copy.
class FlatWeights {
 public:
  using Choice = std::function<bool(size_t parameter)>;

  explicit FlatWeights(const FlatLayout& layout);

  const Tensor& whole() const { return whole_; }
  /// The 16-bit copy that a GPU keeps of float32 weights; else null.
  NarrowWeights* narrow() const { return narrow_.get(); }
  /// Whether these very parameters still belong here. Surgery, a move or another optimizer ends
  /// that.
  bool holds(const std::vector<Tensor>& parameters) const;

  /// Copies the chosen ones of the shared parameters to their places, or back.
  void read_shared(const Choice& is_chosen) const;
  void write_shared(const Choice& is_chosen) const;

 private:
  const FlatLayout& layout_;
  Tensor whole_;
  std::vector<bool> is_shared_;
  std::shared_ptr<NarrowWeights> narrow_;
};

}  // namespace stretto::optim
