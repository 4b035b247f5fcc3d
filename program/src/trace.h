#pragma once

#include <cstring>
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

bool draws_random_numbers(const Operation& operation);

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

using OperationFilter = std::function<bool(const Operation&)>;

/// An operation that `decomposes` chooses is recorded as its decomposition, if it has one.
FunctionTrace record_function(const TracedFunction& function, const std::vector<TensorSpec>& inputs,
                              const OperationFilter& decomposes = {});

/// Throws unless the two differ only in their sizes and in their operations' attributes.
void check_same_operations(const FunctionTrace& a, const FunctionTrace& b);

/// A NaN equals itself.
template <class T>
bool have_same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

}  // namespace stretto
