#include "fused_steps.h"

#include <algorithm>
#include <bit>
#include <map>

#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/reduction.h"

namespace stretto {
namespace {

using kernels::FusedStep;

bool has_16_bits(DType dtype) { return size_of(dtype) == 2; }

/// Whether the separate kernel would get that operand in 16 bits. A binary one takes scalars wide.
bool rounds_operand(const FunctionTrace& trace, const Fusible& fusible, ValueId id) {
  if (!has_16_bits(fusible.computed) || fusible.kind == Fusible::Kind::where) return false;
  const bool is_binary = fusible.kind == Fusible::Kind::binary;
  if (id == no_value) return !is_binary;
  const TensorSpec& spec = trace.values[id].spec;
  return spec.dtype != fusible.computed && !(is_binary && spec.shape.empty());
}

bool rounds_result(const Fusible& fusible) {
  return has_16_bits(fusible.computed) && !fusible.is_view() &&
         fusible.kind != Fusible::Kind::compare && fusible.kind != Fusible::Kind::convert;
}

class StepWriter {
 public:
  StepWriter(const FunctionTrace& trace, const FusionGroup& group) : trace_(trace), group_(group) {}

  std::vector<FusedStep> write() {
    for (const Placement& member : group_.members) {
      if (member.instruction->fusible) add_member(member, *member.instruction->fusible);
    }
    assign_slots();
    return std::move(steps_);
  }

 private:
  using Kind = FusedStep::Kind;
  using Operands = std::array<uint8_t, 3>;

  uint8_t add(const FusedStep& step) {
    steps_.push_back(step);
    return static_cast<uint8_t>(steps_.size() - 1);
  }
  uint8_t constant(double value) {
    return add({.kind = Kind::constant, .value = static_cast<float>(value)});
  }
  uint8_t rounded(uint8_t step, DType dtype) {
    return add({Kind::round, static_cast<uint8_t>(dtype), {step}});
  }

  /// An input is loaded where it is first needed.
  uint8_t step_of(const FusedInput& operand) {
    const std::pair key(operand.id, operand.dims);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const auto input = std::ranges::find(group_.inputs, operand) - group_.inputs.begin();
    return known_[key] = add({Kind::load, static_cast<uint8_t>(input)});
  }

  uint8_t compute(const Fusible& fusible, const Operands& operands) {
    switch (fusible.kind) {
      case Fusible::Kind::unary: return add({Kind::unary, fusible.op, operands});
      case Fusible::Kind::binary: return add({Kind::binary, fusible.op, operands});
      case Fusible::Kind::compare: return add({Kind::compare, fusible.op, operands});
      case Fusible::Kind::where: return add({Kind::where, 0, operands});
      case Fusible::Kind::reduce: return add({Kind::reduce, fusible.op, operands});
      default: break;
    }
    if (fusible.is_view() || fusible.computed != DType::boolean) return operands[0];
    return add({Kind::compare,
                static_cast<uint8_t>(kernels::CompareOp::not_equal),
                {operands[0], constant(0)}});
  }

  void add_member(const Placement& member, const Fusible& fusible) {
    const Instruction& instruction = *member.instruction;
    Operands operands{};
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const ValueId id = instruction.inputs[i];
      uint8_t& operand = operands.at(i);
      operand = id != no_value ? step_of({id, member.operand_dims.at(i)})
                               : constant(fusible.numbers.at(i).value_or(0));
      if (rounds_operand(trace_, fusible, id)) operand = rounded(operand, fusible.computed);
    }
    const ValueId id = instruction.outputs[0];
    const auto output =
        static_cast<uint8_t>(std::ranges::find(group_.outputs, id) - group_.outputs.begin());
    if (member.is_total) {
      const int64_t terms = group_.space.shape_of(~member.dims).numel();
      const bool is_mean = kernels::ReduceOp{fusible.op} == kernels::ReduceOp::mean;
      add({Kind::sum, output, operands, 0, is_mean ? static_cast<float>(terms) : 1});
      return;
    }
    uint8_t result = compute(fusible, operands);
    if (rounds_result(fusible)) result = rounded(result, fusible.computed);
    known_[{id, member.dims}] = result;
    if (output < group_.outputs.size()) add({Kind::store, output, {result}});
  }

  void assign_slots() {
    std::vector<size_t> last_uses(steps_.size());
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (int n = 0; n < steps_[i].operand_count(); ++n) last_uses[steps_[i].operands.at(n)] = i;
    }
    uint64_t taken = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      FusedStep& step = steps_[i];
      if (step.has_result()) {
        step.slot = std::countr_one(taken);
        taken |= uint64_t{1} << step.slot;
      }
      for (int n = 0; n < step.operand_count(); ++n) {
        const uint8_t operand = step.operands.at(n);
        if (last_uses[operand] == i) taken &= ~(uint64_t{1} << steps_[operand].slot);
      }
    }
  }

  const FunctionTrace& trace_;
  const FusionGroup& group_;
  std::vector<FusedStep> steps_;
  std::map<std::pair<ValueId, DimSet>, uint8_t> known_;
};

}  // namespace

int most_steps_for(const FunctionTrace& trace, const Instruction& instruction,
                   const Fusible& fusible) {
  if (fusible.is_view()) return 0;
  int steps = rounds_result(fusible) || fusible.kind == Fusible::Kind::convert ? 2 : 1;
  for (const ValueId id : instruction.inputs)
    steps += (id == no_value ? 1 : 0) + (rounds_operand(trace, fusible, id) ? 1 : 0);
  return steps;
}

std::vector<FusedStep> steps_for(const FunctionTrace& trace, const FusionGroup& group) {
  return StepWriter(trace, group).write();
}

bool may_overwrite(const std::vector<FusedStep>& steps, size_t input, size_t output) {
  const auto store = std::ranges::find_if(steps, [&](const FusedStep& step) {
    return step.kind == FusedStep::Kind::store && step.op == output;
  });
  const auto reads_it = [&](const FusedStep& step) {
    return std::any_of(
        step.operands.begin(), step.operands.begin() + step.operand_count(), [&](uint8_t operand) {
          return steps[operand].kind == FusedStep::Kind::load && steps[operand].op == input;
        });
  };
  return store != steps.end() &&
         std::none_of(steps.begin() + store->operands[0] + 1, steps.end(), reads_it);
}

}  // namespace stretto
