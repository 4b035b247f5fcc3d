#include "stretto/autograd/conversion.h"

#include <optional>

#include "autograd/narrow_weights.h"
#include "core/active_trace.h"
#include "core/deferral.h"
#include "core/memory/pager.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

struct Convert {
  const char* label;
  DType dtype;
  Device device;
  std::optional<Layout> layout{};  // By default that of the input.
  bool always_copies = true;       // Otherwise the input may be passed on, if it has the layout.

  std::string_view name() const { return label; }
  static Attributes attributes() { return {}; }
  Specs infer(const Tensors& x) const { return {{x[0].shape(), dtype, device}}; }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    if (name() == narrowing_name && is_paged(x[0])) {
      if (const Tensor paged = x[0].storage()->pager->narrow_copy(x[0], dtype, layout);
          paged.defined())
        return {paged};
    }
    // Only training takes a kept copy, since several threads may predict with one model.
    if (name() == narrowing_name && context.needs_grad(0)) {
      if (const Tensor kept = NarrowWeights::copy_of(x[0], dtype, layout); kept.defined())
        return {kept};
    }
    const Shape& shape = x[0].shape();
    if (layout && !always_copies && x[0].is_contiguous(*layout)) return x;
    const Shape strides = layout ? strides_for(shape, *layout) : views::dense_strides(x[0]);
    const Tensor result = views::restride(empty({x[0].numel()}, {dtype, device}), shape, strides);
    transfer(x[0], result);
    return {result};
  }

  // The tape converts the type.
  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    return {to(grads[0], context.input_spec(0).device)};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    fusible = {Fusible::Kind::convert, 0, dtype};
    return !layout && device == x[0].device() && dtype != x[0].dtype();
  }
};

}  // namespace

Tensor to(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : apply_one(Convert{"to", dtype, x.device()}, {x});
}

Tensor to(const Tensor& x, Device device) {
  return x.device() == device ? x : apply_one(Convert{"to", x.dtype(), device}, {x});
}

Tensor narrowed(const Tensor& x, DType dtype, std::optional<Layout> layout) {
  return apply_one(Convert{narrowing_name, dtype, x.device(), layout}, {x});
}

Tensor contiguous(const Tensor& x, Layout layout) {
  // A trace does not know the strides that its inputs will have.
  if (active_trace == nullptr && !Deferral::is_deferred(x) && x.is_contiguous(layout)) return x;
  return apply_one(Convert{"contiguous", x.dtype(), x.device(), layout, false}, {x});
}

Tensor clone(const Tensor& x) { return apply_one(Convert{"clone", x.dtype(), x.device()}, {x}); }

}  // namespace stretto
