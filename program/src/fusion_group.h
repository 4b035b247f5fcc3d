#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "trace.h"

namespace stretto {

/// A bit for each dimension of an IterationSpace that a value has. It is broadcast over the others.
using DimSet = uint32_t;

/// Without the sizes of 1.
Shape squeezed(const Shape& shape);

/// The elements that one fused kernel goes over.
struct IterationSpace {
  DimSet all_dims() const { return (DimSet{1} << shape.size()) - 1; }
  /// The `count` fastest in memory.
  DimSet last_dims(int count) const;
  /// The sizes of those dimensions.
  Shape shape_of(DimSet dims) const;

  Shape shape;  ///< With no size 1.
  Shape order;  ///< Of the dimensions in memory, from the slowest.
  Device device;
  int row_dims = 0;  ///< How many of the fastest make a row; 0 while no reduction has settled that.
};

/// Where an instruction lies in a space.
struct Placement {
  const Instruction* instruction;
  DimSet dims;  ///< Of its result.
  std::array<DimSet, 3> operand_dims{};
  int row_dims = 0;  ///< As the space must have them, or 0.
  /// Whether it sums over the rows, so that its result is known only after the kernel.
  bool is_total = false;
};

/// Nothing if a kernel over `space` cannot compute it. `order` is the one in which the instruction
/// would by itself lay out its result, or a reduction's input.
std::optional<Placement> place(const FunctionTrace& trace, const Instruction& instruction,
                               const Shape& order, const IterationSpace& space);

/// A value from outside that a fused kernel reads.
struct FusedInput {
  ValueId id;
  DimSet dims;

  friend bool operator==(const FusedInput&, const FusedInput&) = default;
};

/// Instructions that will run as one kernel.
struct FusionGroup {
  IterationSpace space;
  std::vector<Placement> members{};
  std::vector<FusedInput> inputs{};
  std::vector<ValueId> outputs{};  ///< In the order of the members.
};

}  // namespace stretto
