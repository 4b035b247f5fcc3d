#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "autograd/fusible.h"
#include "stretto/autograd/operation.h"

namespace stretto {

/// A tensor of a FunctionTrace, by its place among the values.
using ValueId = int;
inline constexpr ValueId no_value = -1;

struct Instruction {
  Operation operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  bool has_gradient;  ///< False within a NoGrad scope.
  std::optional<Fusible> fusible{};
  const void* module = nullptr;  ///< For the profiler.
};

/// For a call that the calling thread makes now, but with no values yet.
Instruction instruction_for(const Operation& operation, const Tensors& inputs,
                            const std::vector<TensorSpec>& results);

/// It must run without recording, which is all that it takes to cut the tape.
Operation detach_operation();

/// What a function did with inputs of given shapes.
struct FunctionTrace {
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

FunctionTrace record_function(const TracedFunction& function,
                              const std::vector<TensorSpec>& inputs);

}  // namespace stretto
