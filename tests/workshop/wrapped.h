#pragma once

#include "stretto/kernels/plugin.h"

namespace stretto::testing {

/// Stretto's own kernel for what `claims` takes, and then `spoil`.
template <class Kernel>
kernels::Implementation<Kernel> wrapped(const std::string& name,
                                        std::function<bool(const Kernel&)> claims,
                                        std::function<void(const Kernel&)> spoil = {}) {
  return {name, std::move(claims), [spoil = std::move(spoil)](const Kernel& k, Stream stream) {
            kernels::with_builtin_kernels([&] {
              launch(stream.device, k);
              if (spoil) spoil(k);
            });
          }};
}

inline bool is_float_gelu(const kernels::Unary& k) {
  return k.op == kernels::UnaryOp::gelu && k.input.dtype() == DType::float32;
}

}  // namespace stretto::testing
