#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "stretto/autograd/ops.h"

namespace stretto::testing {

enum class Role : uint8_t { variable, constant, index };

/// An argument: a pattern in [low, high), rounded down for an index.
struct Input {
  Shape shape{};
  double low = -1;
  double high = 1;
  Role role = Role::variable;
};

/// The arguments, which PyTorch's expression calls a, b, c, ...
using Args = const std::vector<Tensor>&;

/// One description drives the comparison with PyTorch, the comparison of every tuned kernel with
/// the float64 reference, and the gradient check.
struct OpCase {
  std::string torch;  ///< The same operation, as a Python expression.
  std::vector<Input> inputs;
  std::function<Tensor(Args)> run;

  /// Unique among the cases.
  std::string name() const;
  /// In float64 and int64.
  std::vector<Tensor> make_inputs() const;
};

using OpCases = std::vector<OpCase>;

void add_elementwise_cases(OpCases& cases);
void add_structural_cases(OpCases& cases);
void add_image_cases(OpCases& cases);

const OpCases& op_cases();

}  // namespace stretto::testing
