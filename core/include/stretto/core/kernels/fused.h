#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

/// One line of a FusedElementwise kernel. Every value is a float32, and a boolean is 0 or 1.
struct FusedStep {
  enum class Kind : uint8_t {
    load,      ///< `op` is the number of an input.
    constant,  ///< `value`
    unary,     ///< `op` is a UnaryOp.
    binary,    ///< `op` is a BinaryOp.
    compare,   ///< `op` is a CompareOp.
    where,     ///< The operands are the two alternatives, and then the condition.
    round,     ///< To the 16-bit DType `op`.
    reduce,    ///< The ReduceOp `op` over a row. Each element of the row gets the result.
    store,     ///< To the output `op`, which has all the elements, or one for each row.
    sum,       ///< Of all rows, or of all elements, divided by `value`, to the float32 output `op`.
  };

  constexpr int operand_count() const {
    if (kind == Kind::load || kind == Kind::constant) return 0;
    return kind == Kind::where ? 3 : kind == Kind::binary || kind == Kind::compare ? 2 : 1;
  }
  constexpr bool has_result() const { return kind != Kind::store && kind != Kind::sum; }

  Kind kind{};
  uint8_t op = 0;
  std::array<uint8_t, 3> operands{};  ///< Earlier steps.
  /// Room for the result, which no value that is still needed has, not even an operand.
  uint8_t slot = 0;
  float value = 0;
};

/// Elementwise functions and reductions in one pass over memory, as `compile` launches them.
struct FusedElementwise {
  static constexpr const char* name = "fused_elementwise";
  static constexpr int most_steps = 64;
  static constexpr int most_slots = 48;
  static constexpr int most_tensors = 24;  ///< Inputs and outputs together.
  static constexpr int64_t longest_row = 8192;

  std::span<const FusedStep> steps{};
  Shape shape{};  ///< With no size 0.
  /// The elements of some last dimensions, but not of all. It is 1 if nothing is done by rows.
  int64_t row_length = 1;
  Tensors inputs{};  ///< Of that shape, and of any type but float64.
  /// Contiguous; float32, 16-bit or boolean. One may be the very same memory as an input that no
  /// step reads after the one whose result is stored.
  Tensors outputs{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
