#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

/// One call of an operation. It drives the comparison of every kernel with the float64 reference,
/// the gradient check and the benchmark.
///
///     {.expression = "mish(a)", .inputs = {{.shape = {3, 7}}}, .run = [](OpCase::Args x) { return
///     mish(x[0]); }}
struct OpCase {
  enum class Role : uint8_t {
    variable,  ///< Its gradient is checked.
    constant,
    index,  ///< Rounded down, to int64.
  };

  /// An argument: a fixed pattern in [low, high).
  struct Input {
    Shape shape{};
    double low = -1;
    double high = 1;
    Role role = Role::variable;
  };

  /// The arguments, which messages call a, b, c, ...
  using Args = const std::vector<Tensor>&;

  std::string expression{};  ///< For people. In Stretto's own cases it is the call in PyTorch.
  std::vector<Input> inputs{};
  std::function<Tensor(Args)> run{};
  bool reads_values = false;  ///< The size of a result depends on them, so it cannot be traced.

  /// The expression and the shapes.
  std::string name() const;
  /// On the host, in float64 and int64.
  std::vector<Tensor> make_inputs() const;
};

/// Of Stretto's own operations: small, with odd sizes, broadcasts and batches of one.
const std::vector<OpCase>& builtin_cases();

}  // namespace stretto::kernels

#pragma GCC visibility pop
