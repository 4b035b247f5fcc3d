#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "stretto/core/kernels/optimizer.h"
#include "stretto/core/tensor.h"

namespace stretto {

/// A 16-bit copy of a flat buffer of float32 parameters. The optimizer's kernels write it along
/// with the parameters, so that autocast need not convert them in every step.
///
/// A parameter's copy is *fresh* while the versions of the three memories are what they were when
/// it was written. After any other change, autocast converts that parameter again.
class NarrowWeights : public std::enable_shared_from_this<NarrowWeights> {
 public:
  NarrowWeights(Tensor whole, size_t parameters) : whole_(std::move(whole)), parts_(parameters) {}

  /// Says that parameter `index` is the leaf whose memory lies in the buffer from `offset` on.
  void add(size_t index, const Tensor& leaf, int64_t offset);

  /// The fresh copy of `x`; undefined if it can have none in that type and layout. Its memory is
  /// allocated when the first is asked for.
  static Tensor copy_of(const Tensor& x, DType dtype, std::optional<Layout> layout);

  /// Before an update: the buffer to write the new weights to. Undefined if there is none, or if a
  /// tape still holds a part of it.
  Tensor begin_update();
  /// After an update that has written to it.
  void end_update();
  /// A parameter's place in that buffer; undefined if it has none.
  const Tensor& place(size_t index) const { return parts_[index].copy; }
  kernels::FilterOrder order(size_t index) const;

 private:
  class Observer;

  struct Versions {
    uint64_t parameter;
    uint64_t whole;
    uint64_t copy;

    friend bool operator==(const Versions&, const Versions&) = default;
  };

  struct Part {
    Tensor parameter{};  // Undefined if it does not lie in the buffer.
    int64_t offset = 0;
    Tensor copy{};  // Undefined until it is asked for.
    std::optional<Versions> written{};
  };

  Tensor fresh_copy(Part& part, DType dtype, std::optional<Layout> layout);
  Versions versions(const Part& part) const;
  bool is_fresh(const Part& part) const {
    return part.copy.defined() && part.written == versions(part);
  }
  std::vector<bool> fresh_parts() const;
  void mark_fresh(const std::vector<bool>& which);
  void refresh(Part& part);
  void follow_replays();

  Tensor whole_;
  Tensor narrow_;
  std::vector<Part> parts_;
  std::vector<bool> fresh_before_update_;
};

}  // namespace stretto
