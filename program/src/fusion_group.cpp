#include "fusion_group.h"

#include <algorithm>
#include <bit>

#include "stretto/core/kernels/fused.h"
#include "stretto/core/kernels/reduction.h"

namespace stretto {
namespace {

/// The dimensions of an operand that is broadcast to `shape`, which has `dims`.
DimSet dims_within(const Shape& operand, const Shape& shape, DimSet dims) {
  DimSet found = 0;
  for (int dim = 0, own = operand.size() - shape.size(); dim < shape.size(); ++dim, ++own) {
    if (shape[dim] == 1) continue;
    const DimSet lowest = DimSet{1} << std::countr_zero(dims);
    if (own >= 0 && operand[own] > 1) found |= lowest;
    dims &= ~lowest;
  }
  return found;
}

/// Whether a result with those dimensions is contiguous, as a reduction's is.
bool is_in_order(const IterationSpace& space, DimSet dims) {
  Shape kept;
  for (const int64_t dim : space.order) {
    if ((dims >> dim & 1U) != 0) kept.push_back(dim);
  }
  return std::ranges::is_sorted(kept);
}

std::optional<Placement> place_reduction(const Instruction& instruction, const Fusible& fusible,
                                         const Shape& input, const IterationSpace& space) {
  Shape result = input;
  for (const int64_t dim : fusible.dims) result[static_cast<int>(dim)] = 1;
  const DimSet kept = dims_within(result, input, space.all_dims());
  if (kept == space.all_dims() || !is_in_order(space, kept)) return std::nullopt;

  const int kept_count = std::popcount(kept);
  const int reduced_count = space.shape.size() - kept_count;
  Placement placement{&instruction, kept, {space.all_dims()}};
  placement.is_total = kept == space.last_dims(kept_count);
  placement.row_dims = placement.is_total ? kept_count : reduced_count;
  const DimSet row = space.last_dims(placement.row_dims);
  const auto op = kernels::ReduceOp{fusible.op};
  const bool is_possible = placement.is_total
                               ? fusible.computed == DType::float32 &&
                                     (op == kernels::ReduceOp::sum || op == kernels::ReduceOp::mean)
                               : (kept & row) == 0;
  const bool suits_rows =
      placement.row_dims == 0 || space.row_dims == 0 || space.row_dims == placement.row_dims;
  if (!is_possible || !suits_rows ||
      space.shape_of(row).numel() > kernels::FusedElementwise::longest_row)
    return std::nullopt;
  return placement;
}

}  // namespace

Shape squeezed(const Shape& shape) {
  Shape sizes;
  for (const int64_t size : shape) {
    if (size != 1) sizes.push_back(size);
  }
  return sizes;
}

DimSet IterationSpace::last_dims(int count) const {
  DimSet dims = 0;
  for (int place = order.size() - count; place < order.size(); ++place)
    dims |= DimSet{1} << order[place];
  return dims;
}

Shape IterationSpace::shape_of(DimSet dims) const {
  Shape sizes;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if ((dims >> dim & 1U) != 0) sizes.push_back(shape[dim]);
  }
  return sizes;
}

std::optional<Placement> place(const FunctionTrace& trace, const Instruction& instruction,
                               const Shape& order, const IterationSpace& space) {
  if (!instruction.fusible) return std::nullopt;
  const Fusible& fusible = *instruction.fusible;
  const TensorSpec& result = trace.values[instruction.outputs[0]].spec;
  if (result.device != space.device) return std::nullopt;
  const auto operand_shape = [&](size_t i) -> const Shape& {
    return trace.values[instruction.inputs[i]].spec.shape;
  };
  if (fusible.kind == Fusible::Kind::reduce) {
    if (squeezed(operand_shape(0)) != space.shape || order != space.order) return std::nullopt;
    return place_reduction(instruction, fusible, operand_shape(0), space);
  }

  const Shape shape = squeezed(result.shape);
  Placement placement{&instruction, space.all_dims()};
  if (shape != space.shape) {  // It may still have one element for each row.
    placement.dims &= ~space.last_dims(space.row_dims);
    if (shape != space.shape_of(placement.dims)) return std::nullopt;
  } else if (order != space.order) {
    return std::nullopt;
  }
  if (fusible.kind == Fusible::Kind::reshape) {
    placement.operand_dims[0] = placement.dims;
    return squeezed(operand_shape(0)) == shape ? std::optional(placement) : std::nullopt;
  }
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (instruction.inputs[i] != no_value)
      placement.operand_dims.at(i) = dims_within(operand_shape(i), result.shape, placement.dims);
  }
  return placement;
}

}  // namespace stretto
