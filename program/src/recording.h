#pragma once

#include <functional>
#include <vector>

#include "stretto/autograd/operation.h"

namespace stretto {

/// A tensor of a Recording, by its place among the values.
using ValueId = int;
inline constexpr ValueId no_value = -1;

struct Instruction {
  Operation operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  bool has_gradient;  ///< False within a NoGrad scope.
};

/// What a function did with inputs of given shapes.
struct Recording {
  struct Value {
    TensorSpec spec;
    Tensor constant{};     ///< Defined if the function captured it, or made it from host data.
    uint64_t version = 0;  ///< Of the constant's storage, when the function first used it.
  };

  size_t input_count = 0;
  std::vector<Value> values;  ///< The inputs come first.
  std::vector<Instruction> instructions;
  std::vector<ValueId> outputs;
};

using TracedFunction = std::function<Tensors(const Tensors&)>;

Recording record_function(const TracedFunction& function, const std::vector<TensorSpec>& inputs);

}  // namespace stretto
