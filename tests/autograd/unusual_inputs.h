#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "autograd/evaluation.h"

// Variations on the inputs of each operation's first case. tests/oracles/make_ops.py makes the
// same.
namespace stretto::testing {

inline constexpr std::array<std::string_view, 4> unusual_kinds{"nan", "infinite", "integer",
                                                               "empty"};

inline Tensors unusual_inputs(const OpCase& op, std::string_view kind) {
  Tensors inputs = op.make_inputs();
  const Tensor first = inputs[0];
  for (Tensor& x : inputs) {
    if (kind == "empty" && x.dim() > 0 && first.dim() > 0 && x.size(0) == first.size(0))
      x = slice(x, 0, 0, 0);
    if (kind == "integer" && is_floating(x.dtype())) x = to(floor(x * 3), DType::int64);
  }
  if ((kind == "nan" || kind == "infinite") && is_floating(first.dtype())) {
    flatten(first)[first.numel() / 2] = kind == "nan" ? NAN : INFINITY;
    if (kind == "infinite") flatten(first)[-1] = -INFINITY;
  }
  return inputs;
}

/// With numbers of its own for NaN and the infinities, so that a comparison tells them apart.
inline Tensor marked(const Tensor& x) {
  return nan_to_num(to(to(x, Device::cpu()), DType::float64), 17, 29, -23);
}

/// Calls `check(op, kind's number, inputs)`. Integers ask for no gradient in that `op`.
inline void for_each_unusual_case(
    const std::function<void(const OpCase&, size_t, const Tensors&)>& check) {
  std::set<std::string> seen;
  for (OpCase op : builtin_cases()) {
    if (!seen.insert(op.expression).second) continue;
    for (size_t kind = 0; kind < unusual_kinds.size(); ++kind) {
      INFO(op.name(), " with ", std::string(unusual_kinds.at(kind)));
      const Tensors inputs = unusual_inputs(op, unusual_kinds.at(kind));
      OpCase varied = op;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!is_floating(inputs[i].dtype())) varied.inputs[i].role = Role::index;
      }
      CHECK_NOTHROW(check(varied, kind, inputs));
    }
  }
}

}  // namespace stretto::testing
