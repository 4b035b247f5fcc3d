#include "stretto/autograd/conversion.h"

#include "checks.h"
#include "core/memory/views.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto {

Tensor copied_to(std::string_view op, const Tensor& x, const Tensor& destination) {
  transfer(x, destination);
  return record(op, {x}, destination,
                [device = x.device()](const Tensor& grad, const BackwardContext&) {
                  return Gradients{to(grad, device)};
                });
}

Tensor to(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : copied_to("to", x, empty_like(x, dtype));
}

Tensor to(const Tensor& x, Device device) {
  if (x.device() == device) return x;
  const Tensor flat = empty({x.numel()}, {.dtype = x.dtype(), .device = device});
  return copied_to("to", x, views::restride(flat, x.shape(), views::dense_strides(x)));
}

Tensor contiguous(const Tensor& x, Layout layout) {
  return x.is_contiguous(layout)
             ? x
             : copied_to("contiguous", x, empty(x.shape(), options_of(x, layout)));
}

Tensor clone(const Tensor& x) { return copied_to("clone", x, empty_like(x)); }

}  // namespace stretto
