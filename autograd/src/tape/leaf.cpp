#include "tape/leaf.h"

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

Leaf& leaf_of(std::string_view op, const Tensor& x, const Tensor& gradient) {
  require(x.shape() == gradient.shape() && x.dtype() == gradient.dtype(),
          "{}: a {} gradient of shape {} does not fit a {} tensor of shape {}", op,
          gradient.dtype(), gradient.shape(), x.dtype(), x.shape());
  std::shared_ptr<TapeVertex>& vertex = TapeLink::of(x).vertex;
  if (!vertex) vertex = std::make_shared<Leaf>();
  require(vertex->is_leaf(), "{}: the tensor is the result of a recorded operation", op);
  return as_leaf(*vertex);
}

}  // namespace

Tensor Leaf::grad(int /*output*/) const {
  if (!has_grad_) return {};
  LeafWriter::flush_current();
  // A graph reuses all its memory anyway, and must not depend on a storage that may move.
  return is_placed() && !is_capturing() ? lent_.detach() : buffer_;
}

void Leaf::clear_grad(int /*output*/) {
  drop_grad();
  if (const auto action = on_clear.lock()) (*action)();
}

void Leaf::drop_grad() {
  LeafWriter::flush_current();
  if (!is_placed()) {
    buffer_ = {};
  } else if (lent_.storage().use_count() > 1 && !is_capturing()) {
    move_out();
    lent_ = views::alias(buffer_);
  }
  has_grad_ = false;
}

void Leaf::accumulate(const Tensor& gradient, const Shape& strides, DType dtype,
                      LeafWriter* writer) {
  if (has_grad_) LeafWriter::flush_current();
  const bool leaf_has_moved =
      buffer_.defined() && (buffer_.device() != gradient.device() || buffer_.dtype() != dtype);
  if (!buffer_.defined() || leaf_has_moved) {
    const Tensor flat = empty({gradient.numel()}, {dtype, gradient.device()});
    const Tensor fresh = views::restride(flat, gradient.shape(), strides);
    if (has_grad_) copy_(fresh, buffer_);
    buffer_ = fresh;
    lent_ = {};
  }
  if (has_grad_) {
    buffer_ += gradient;
  } else if (writer != nullptr && !buffer_.device().is_cpu()) {
    writer->copy_later(gradient, buffer_);
  } else {
    copy_(buffer_, gradient);
  }
  mark_written();
}

Tensor Leaf::gradient_to_change(DType dtype, Device device) {
  if (!has_grad_ || buffer_.dtype() != dtype || buffer_.device() != device) return {};
  LeafWriter::flush_current();
  mark_written();
  return buffer_;
}

void Leaf::mark_written() {
  has_grad_ = true;
  if (is_placed()) lent_.storage()->mutable_data();
}

void Leaf::place(const Tensor& buffer) {
  LeafWriter::flush_current();
  const Tensor present = !has_grad_ ? Tensor() : is_placed() ? lent_ : buffer_.detach();
  if (has_grad_) copy_(buffer, buffer_);
  const bool can_follow = has_grad_ && present.device() == buffer.device() &&
                          present.dtype() == buffer.dtype() &&
                          present.strides() == buffer.strides();
  if (can_follow) views::relocate(*present.storage(), buffer);
  lent_ = can_follow ? present : views::alias(buffer);
  buffer_ = buffer;
}

void Leaf::leave_place() {
  LeafWriter::flush_current();
  if (!is_placed()) return;
  if (has_grad_) move_out();
  buffer_ = has_grad_ ? lent_ : Tensor();
  lent_ = {};
}

void Leaf::move_out() const {
  const int64_t extent = views::extent(buffer_.shape(), buffer_.strides());
  views::relocate(*lent_.storage(), clone(views::restride(buffer_, {extent}, {1})));
}

void set_grad(const Tensor& leaf, const Tensor& gradient) {
  const NoGrad no_grad;
  Leaf& accumulator = leaf_of("set_grad", leaf, gradient);
  const Tensor source = to(gradient, leaf.device());
  accumulator.clear_grad(0);
  accumulator.accumulate(source, views::dense_strides(leaf), leaf.dtype());
}

void place_grad(const Tensor& leaf, const Tensor& buffer) {
  const NoGrad no_grad;
  Leaf& accumulator = leaf_of("place_grad", leaf, buffer.defined() ? buffer : leaf);
  buffer.defined() ? accumulator.place(buffer) : accumulator.leave_place();
}

void on_clear_grad(const Tensor& leaf, const std::shared_ptr<std::function<void()>>& action) {
  leaf_of("on_clear_grad", leaf, leaf).on_clear = action;
}

void drop_local_grad(const Tensor& leaf) { leaf_of("drop_local_grad", leaf, leaf).drop_grad(); }

void mark_grad_written(const Tensor& leaf) {
  Leaf& accumulator = leaf_of("mark_grad_written", leaf, leaf);
  require(accumulator.is_placed(), "mark_grad_written: the gradient has no place; call place_grad");
  accumulator.mark_written();
}

}  // namespace stretto
