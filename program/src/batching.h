#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace.h"

namespace stretto {

/// The numbers in an operation's attributes, in their order.
struct AttributeNumbers {
  std::vector<int64_t> integers{};
  std::vector<double> reals{};

  friend bool operator==(const AttributeNumbers&, const AttributeNumbers&) = default;
};

/// A FunctionTrace at any batch size. C++ code reads sizes as plain integers, so nothing says where
/// the batch size went. It is found by tracing at the next size, taking each number that changes to
/// be linear in it, and checking that guess against traces at small and at large sizes.
struct BatchedTrace {
  BatchedTrace(const TracedFunction& function, const Tensors& examples);

  /// Checks the inputs against the examples.
  int64_t batch_size_of(const Tensors& inputs) const;
  Operation operation(size_t instruction, int64_t batch_size) const;

  FunctionTrace traced;
  int64_t traced_size = 0;
  std::vector<bool> is_batched;  ///< For each input.

  // What one more sample adds to each instruction's numbers, and to each value's shape. Both are
  // empty if the program takes only the traced size.
  std::vector<AttributeNumbers> attribute_slopes;
  std::vector<Shape> shape_slopes;

  int64_t smallest_size = 1;
  std::string limitation;  ///< Why a size is refused.
};

}  // namespace stretto
