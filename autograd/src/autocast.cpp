#include "stretto/autograd/autocast.h"

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/conversion.h"
#include "stretto/runtime/factories.h"

namespace stretto {
namespace {

thread_local std::optional<DType> current;

/// `dtype` if autocast is on and applies to `x`, and else its own type.
DType cast_type(const Tensor& x, DType dtype) {
  return current && is_floating(x.dtype()) && x.dtype() != DType::float64 ? dtype : x.dtype();
}

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : previous_(current) {
  if (dtype) {
    require(dtype == DType::float16 || dtype == DType::bfloat16,
            "Autocast: the type must be float16 or bfloat16, not {}", *dtype);
  }
  current = dtype;
}

Autocast::~Autocast() { current = previous_; }

std::optional<DType> autocast_type() { return current; }

Tensor autocast_narrow(const Tensor& x, std::optional<Layout> layout) {
  if (!current || !x.defined()) return x;
  const DType dtype = cast_type(x, *current);
  return dtype == x.dtype() ? x : narrowed(x, dtype, layout);
}

Tensor autocast_wide(const Tensor& x) {
  return x.defined() ? to(x, cast_type(x, DType::float32)) : x;
}

void autocast_inputs(AutocastRule rule, Tensors& inputs) {
  if (rule == AutocastRule::none) return;
  for (Tensor& x : inputs) x = rule == AutocastRule::narrow ? autocast_narrow(x) : autocast_wide(x);
}

}  // namespace stretto
