#include "autograd/narrow_weights.h"

#include <algorithm>

#include "core/kernels/filter_order.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "runtime/replay_observer.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"
#include "tape/leaf.h"

namespace stretto {
namespace {

bool is_held_elsewhere(const Tensor& copy) {
  return copy.defined() && copy.storage().use_count() > 1;
}

}  // namespace

/// A graph relies on the copies that were fresh when it was captured, so all are made fresh before
/// each replay. Afterwards, those are that were at the end of the capture.
class NarrowWeights::Observer : public ReplayObserver {
 public:
  explicit Observer(std::weak_ptr<NarrowWeights> weights) : weights_(std::move(weights)) {}

  void after_capture() override {
    const auto weights = weights_.lock();
    if (!weights) return;
    fresh_at_end_ = weights->fresh_parts();
    for (Part& part : weights->parts_) part.written.reset();
  }

  void before_replay() override {
    const auto weights = weights_.lock();
    if (!weights) return;
    for (Part& part : weights->parts_) {
      if (part.copy.defined() && !weights->is_fresh(part)) weights->refresh(part);
    }
  }

  void after_replay() override {
    if (const auto weights = weights_.lock()) weights->mark_fresh(fresh_at_end_);
  }

 private:
  std::weak_ptr<NarrowWeights> weights_;
  std::vector<bool> fresh_at_end_;
};

void NarrowWeights::add(size_t index, const Tensor& leaf, int64_t offset) {
  parts_.at(index) = {leaf.detach(), offset};
  std::shared_ptr<TapeVertex>& vertex = TapeLink::of(leaf).vertex;
  if (!vertex) vertex = std::make_shared<Leaf>();
  if (vertex->is_leaf()) as_leaf(*vertex).narrow_place = {weak_from_this(), index};
}

Tensor NarrowWeights::copy_of(const Tensor& x, DType dtype, std::optional<Layout> layout) {
  const std::shared_ptr<TapeVertex>& vertex = TapeLink::of(x).vertex;
  if (!vertex || !vertex->is_leaf()) return {};
  const auto& [owner, index] = as_leaf(*vertex).narrow_place;
  const std::shared_ptr<NarrowWeights> weights = owner.lock();
  if (!weights) return {};
  Part& part = weights->parts_[index];
  const Storage& storage = *x.storage();
  const Storage& whole = *weights->whole_.storage();
  // It may have been given other data since, or have moved to another optimizer's buffer.
  const bool is_in_place = x.storage() == part.parameter.storage() &&
                           x.shape() == part.parameter.shape() &&
                           x.strides() == part.parameter.strides() &&
                           storage.data() == whole.data() + part.offset * size_of(x.dtype());
  if (!is_in_place || !storage.counts_all_changes() || !whole.counts_all_changes()) return {};
  return weights->fresh_copy(part, dtype, layout);
}

Tensor NarrowWeights::fresh_copy(Part& part, DType dtype, std::optional<Layout> layout) {
  const Tensor& parameter = part.parameter;
  if (!part.copy.defined()) {
    if (is_capturing()) return {};  // The graph's memory would not keep it.
    if (!narrow_.defined()) narrow_ = empty(whole_.shape(), {dtype, whole_.device()});
    const Shape strides = layout ? strides_for(parameter.shape(), *layout) : parameter.strides();
    const Tensor place = views::restride(narrow_, parameter.shape(), strides, part.offset);
    if (!order_in(place, parameter)) return {};
    part.copy = views::alias(place);
  }
  if (part.copy.dtype() != dtype || (layout && !part.copy.is_contiguous(*layout))) return {};
  follow_replays();
  if (!is_fresh(part)) {
    if (is_held_elsewhere(part.copy)) return {};
    refresh(part);
  }
  return part.copy.detach();
}

Tensor NarrowWeights::begin_update() {
  if (!narrow_.defined() || std::ranges::any_of(parts_, is_held_elsewhere, &Part::copy)) return {};
  follow_replays();
  fresh_before_update_ = fresh_parts();
  return narrow_;
}

// An update may skip a parameter, or all of them, so it makes none fresh that was not.
void NarrowWeights::end_update() { mark_fresh(fresh_before_update_); }

kernels::FilterOrder NarrowWeights::order(size_t index) const {
  const Part& part = parts_[index];
  return part.copy.defined() ? order_in(part.copy, part.parameter).value_or(kernels::FilterOrder())
                             : kernels::FilterOrder();
}

NarrowWeights::Versions NarrowWeights::versions(const Part& part) const {
  return {part.parameter.storage()->version(), whole_.storage()->version(),
          part.copy.storage()->version()};
}

std::vector<bool> NarrowWeights::fresh_parts() const {
  std::vector<bool> fresh(parts_.size());
  for (size_t i = 0; i < parts_.size(); ++i) fresh[i] = is_fresh(parts_[i]);
  return fresh;
}

void NarrowWeights::mark_fresh(const std::vector<bool>& which) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    if (part.copy.defined() && part.written != versions(part))
      part.copy.mutable_raw_data();  // Counts the change.
    part.written = which[i] ? std::optional(versions(part)) : std::nullopt;
  }
}

void NarrowWeights::refresh(Part& part) {
  transfer(part.parameter, part.copy);
  part.written = versions(part);
}

void NarrowWeights::follow_replays() {
  observe_replays(this, [this] { return std::make_unique<Observer>(weak_from_this()); });
}

}  // namespace stretto
