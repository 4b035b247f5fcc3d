#pragma once

#include <string>

#include "core/kernels/formulas.h"
#include "kernels/map.cuh"
#include "stretto/core/error.h"

namespace stretto::cuda {

/// Evaluates a row of functions.def. The costly rows have kernels of their own, because their
/// registers would lower the occupancy of the rest.
template <class Op, bool IsCostly>
struct Elementwise {
  template <class T, int Width, class... Others>
  __device__ Pack<T, Width> operator()(const Pack<T, Width>& first, const Others&... others) const {
    using Computed = std::conditional_t<sizeof(T) == 1, int32_t, T>;
    Pack<T, Width> result{};
    formulas::with_formula(op, [&]<class Formula>(Formula formula) {
      if constexpr (is_float<T> ? formulas::takes_floats(Formula::domain) &&
                                      formulas::is_costly(Formula::domain) == IsCostly
                                : formulas::takes_integers(Formula::domain)) {
        result = lanewise(
            [&](auto... x) { return static_cast<T>(formula(static_cast<Computed>(x)...)); }, first,
            others...);
      }
    });
    return result;
  }

  Op op;
};

/// Also refuses a type for which the row is not defined.
template <class Kernel>
bool is_costly(const Kernel& k) {
  const formulas::Domain domain = formulas::domain_of(k.op);
  if (!formulas::takes_integers(domain) && !is_floating(k.output.dtype()))
    throw Error(std::string(formulas::name_of(k.op)) + ": the kernel needs a floating-point type");
  return formulas::is_costly(domain) && is_floating(k.output.dtype());
}

}  // namespace stretto::cuda
