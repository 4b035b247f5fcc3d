#include "fusion.h"

#include <algorithm>
#include <list>
#include <utility>

#include "core/memory/views.h"
#include "core/profiling.h"
#include "fused_operation.h"
#include "fused_steps.h"
#include "stretto/autograd/autocast.h"
#include "stretto/core/kernels/fused.h"
#include "stretto/runtime/launch.h"

// Instructions are taken in order. One that can be fused joins an open group, or opens one; any
// other runs at once. A group runs when something outside it needs a result. Groups are thus formed
// when the strides of their inputs are known, and no open group depends on another.
namespace stretto {
namespace {

using kernels::FusedElementwise;

struct OpenGroup : FusionGroup {
  /// Views and conversions of its results that could not join it, and need not hurry it.
  std::vector<const Instruction*> sequels{};
  int steps = 0;  ///< At most, without loads and stores.
  bool requires_grad = false;
};

struct RunValue {
  Tensor tensor{};
  OpenGroup* group = nullptr;    ///< That which is yet to compute it.
  std::optional<DimSet> dims{};  ///< If other members of that group can use it.
  int uses = 0;  ///< By instructions that have neither run nor joined its group, and by the caller.
  bool requires_grad = false;
  bool is_output = false;
  bool needs_memory = false;  ///< Whether it, or a view of it, may be seen as memory.
};

/// A plug-in's kernel is never fused away.
bool has_custom_parts(Device device) {
  const kernels::Table& table = backend_for(device).kernels();
  if (!table.has_custom()) return false;
  constexpr std::array<std::string_view, 6> parts{"unary", "binary", "compare",
                                                  "where", "reduce", "copy"};
  return std::ranges::any_of(table.custom_usage(), [&](const kernels::Usage& usage) {
    return std::ranges::count(parts, usage.kernel) > 0;
  });
}

class Fuser {
 public:
  Fuser(const FunctionTrace& trace, Tensors inputs) : trace_(trace), values_(trace.values.size()) {
    for (size_t id = 0; id < values_.size(); ++id) {
      Tensor x = id < inputs.size() ? std::exchange(inputs[id], {}) : trace.values[id].constant;
      if (x.defined()) set(static_cast<ValueId>(id), std::move(x));
    }
    for (const ValueId id : trace.outputs) {
      if (id == no_value) continue;
      ++values_[id].uses;
      values_[id].is_output = values_[id].needs_memory = true;
    }
    for (size_t i = trace.instructions.size(); i-- > 0;) {
      const Instruction& instruction = trace.instructions[i];
      if (is_unused(instruction)) continue;
      const bool needs_memory = !instruction.fusible || is_true_view(instruction);
      for_each_operand(instruction, [&](ValueId id) {
        ++values_[id].uses;
        values_[id].needs_memory = values_[id].needs_memory || needs_memory;
      });
    }
  }

  Tensors run() {
    for (const Instruction& instruction : trace_.instructions) {
      if (is_unused(instruction) || try_fusing(instruction)) continue;
      if (!instruction.fusible) close_readers_of_buffers(instruction);
      for_each_operand(instruction, [&](ValueId id) { close(values_[id].group); });
      run_alone(instruction);
    }
    while (!open_.empty()) close(&open_.front());
    Tensors outputs;
    outputs.reserve(trace_.outputs.size());
    for (const ValueId id : trace_.outputs) outputs.push_back(take(id));
    return outputs;
  }

 private:
  template <class Visit>
  static void for_each_operand(const Instruction& instruction, const Visit& visit) {
    for (const ValueId id : instruction.inputs) {
      if (id != no_value) visit(id);
    }
  }

  const TensorSpec& spec(ValueId id) const { return trace_.values[id].spec; }
  bool is_unused(const Instruction& instruction) const {
    return instruction.fusible && values_[instruction.outputs[0]].uses == 0;
  }
  /// One that must share the memory of its input.
  bool is_true_view(const Instruction& instruction) const {
    return instruction.fusible && instruction.fusible->is_view() &&
           values_[instruction.outputs[0]].needs_memory;
  }

  bool result_requires_grad(const Instruction& instruction) const {
    bool any = false;
    for_each_operand(instruction, [&](ValueId id) { any = any || values_[id].requires_grad; });
    return any && records_ && instruction.has_gradient &&
           is_floating(spec(instruction.outputs[0]).dtype);
  }

  void set(ValueId id, Tensor x) {
    RunValue& value = values_[id];
    value.group = nullptr;
    value.requires_grad = x.requires_grad();
    value.tensor = std::move(x);
  }

  /// For one use. After the last, no handle is left here, so that the memory can be used again.
  Tensor take(ValueId id) {
    if (id == no_value) return {};
    RunValue& value = values_[id];
    return --value.uses > 0 ? value.tensor : std::exchange(value.tensor, {});
  }

  void run_alone(const Instruction& instruction) {
    Tensors inputs;
    inputs.reserve(instruction.inputs.size());
    for (const ValueId id : instruction.inputs) inputs.push_back(take(id));
    const GradMode recording(records_ && instruction.has_gradient);
    const RunningModule running(instruction.module != nullptr ? instruction.module
                                                              : running_module);
    Tensors outputs = instruction.operation(std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (values_[instruction.outputs[i]].uses > 0)
        set(instruction.outputs[i], std::move(outputs[i]));
    }
  }

  /// An operation may change an input that has no gradient, as a batch norm does its statistics.
  void close_readers_of_buffers(const Instruction& instruction) {
    for_each_operand(instruction, [&](ValueId id) {
      const Tensor& buffer = trace_.values[id].constant;
      if (!buffer.defined() || buffer.requires_grad()) return;
      const auto is_there = [&](const FusedInput& input) {
        return values_[input.id].tensor.storage() == buffer.storage();
      };
      for (auto next = open_.begin(); next != open_.end();) {
        OpenGroup& group = *next++;
        if (std::ranges::any_of(group.inputs, is_there)) close(&group);
      }
    });
  }

  /// That of the operand that the separate operation would lay its result out like.
  Shape order_of(const Instruction& instruction, const Fusible& fusible) const {
    const bool follows_input =
        fusible.kind == Fusible::Kind::reduce || fusible.kind == Fusible::Kind::reshape;
    const Shape& shape = spec(follows_input ? instruction.inputs[0] : instruction.outputs[0]).shape;
    const RunValue* model = nullptr;
    // An expansion has no order of its own.
    if (fusible.kind == Fusible::Kind::expand && values_[instruction.inputs[0]].group != nullptr)
      model = &values_[instruction.inputs[0]];
    for (size_t i = std::min<size_t>(instruction.inputs.size(), 2); i-- > 0;) {
      const ValueId id = instruction.inputs[i];
      if (id == no_value || spec(id).shape != shape) continue;
      const RunValue& value = values_[id];
      if (model == nullptr || value.group != nullptr || views::is_dense(value.tensor))
        model = &value;
    }
    Shape sizes;
    Shape strides;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) continue;
      sizes.push_back(shape[dim]);
      strides.push_back(model != nullptr && model->group == nullptr ? model->tensor.strides()[dim]
                                                                    : 0);
    }
    if (model != nullptr && model->group != nullptr && model->group->space.shape == sizes)
      return model->group->space.order;
    return views::memory_order(sizes, strides);
  }

  /// Also nothing if its operands from `group` are not where it needs them.
  std::optional<Placement> place_in(const OpenGroup& group, const Instruction& instruction,
                                    const Shape& order) const {
    const std::optional<Placement> placement = place(trace_, instruction, order, group.space);
    for (size_t i = 0; placement && i < instruction.inputs.size(); ++i) {
      const ValueId id = instruction.inputs[i];
      if (id == no_value || values_[id].group != &group) continue;
      // The caller may ask for the gradient of a tensor that it holds, so all of that must pass it.
      const bool is_watched = values_[id].is_output && values_[id].requires_grad;
      if (is_watched || values_[id].dims != placement->operand_dims.at(i)) return std::nullopt;
    }
    return placement;
  }

  /// Whether one kernel can do all of both, and one more instruction.
  bool has_room(const OpenGroup& group, const OpenGroup* other, int steps) const {
    constexpr int most_new_tensors = 4;
    int tensors = most_new_tensors;
    for (const OpenGroup* part : {&group, other}) {
      if (part == nullptr) continue;
      steps += part->steps;
      tensors += static_cast<int>(part->inputs.size());
      for (const Placement& member : part->members)
        tensors += values_[member.instruction->outputs[0]].uses > 0 ? 1 : 0;
    }
    return tensors <= FusedElementwise::most_tensors &&
           steps + tensors <= FusedElementwise::most_steps;
  }

  /// The groups of its operands that it can join, the largest first. It closes the others.
  std::vector<OpenGroup*> joinable_groups(const Instruction& instruction, const Fusible& fusible) {
    std::vector<OpenGroup*> groups;
    // Parts of the tape that a gradient does not join stay apart, each for its own backward pass.
    const bool requires_grad = result_requires_grad(instruction);
    bool has_gradient = requires_grad;
    for_each_operand(instruction, [&](ValueId id) {
      OpenGroup* group = values_[id].group;
      if (group == nullptr || std::ranges::count(groups, group) > 0) return;
      bool is_linked = false;
      for_each_operand(instruction, [&](ValueId other) {
        is_linked = is_linked || (values_[other].group == group && values_[other].requires_grad);
      });
      const bool stays_apart =
          group->requires_grad && has_gradient && !(requires_grad && is_linked);
      if (stays_apart || !place_in(*group, instruction, order_of(instruction, fusible)))
        return close(group);
      has_gradient = has_gradient || group->requires_grad;
      groups.push_back(group);
    });
    std::ranges::stable_sort(groups, std::greater(),
                             [](const OpenGroup* group) { return group->space.shape.numel(); });
    return groups;
  }

  /// An open group without gradients that reads all of one of its operands too.
  OpenGroup* sibling_of(const Instruction& instruction, const Shape& order) {
    const auto sibling = std::ranges::find_if(open_, [&](const OpenGroup& group) {
      const auto is_shared = [&](const FusedInput& input) {
        return input.dims == group.space.all_dims() &&
               std::ranges::count(instruction.inputs, input.id) > 0;
      };
      return !group.requires_grad && std::ranges::any_of(group.inputs, is_shared) &&
             place_in(group, instruction, order);
    });
    return sibling != open_.end() ? &*sibling : nullptr;
  }

  bool try_fusing(const Instruction& instruction) {
    if (!instruction.fusible) return false;
    const Fusible& fusible = *instruction.fusible;
    const TensorSpec& result = spec(instruction.outputs[0]);
    if (has_custom_parts(result.device)) return false;
    if (fusible.is_view() || fusible.kind == Fusible::Kind::convert) {
      OpenGroup* source = values_[instruction.inputs[0]].group;
      if (source == nullptr && fusible.is_view()) return false;
      if (source != nullptr && (is_true_view(instruction) ||
                                !place_in(*source, instruction, order_of(instruction, fusible)))) {
        source->sequels.push_back(&instruction);
        expect(instruction, *source, std::nullopt);
        return true;
      }
    }

    const int steps = most_steps_for(trace_, instruction, fusible);
    OpenGroup* target = nullptr;
    for (OpenGroup* group : joinable_groups(instruction, fusible)) {
      if (target == nullptr && has_room(*group, nullptr, steps)) {
        target = group;
      } else if (target != nullptr && can_merge(target->space, group->space) &&
                 has_room(*target, group, steps)) {
        merge(*target, *group);
      } else {
        close(group);
      }
    }
    const Shape order = order_of(instruction, fusible);
    if (target == nullptr && !fusible.is_view() && !result_requires_grad(instruction)) {
      target = sibling_of(instruction, order);
      if (target != nullptr && !has_room(*target, nullptr, steps)) target = nullptr;
    }
    if (target == nullptr) return open_group(instruction, fusible, order, steps);
    const std::optional<Placement> placement = place_in(*target, instruction, order);
    if (placement) join(*target, *placement, steps);
    return placement.has_value();
  }

  bool open_group(const Instruction& instruction, const Fusible& fusible, const Shape& order,
                  int steps) {
    constexpr size_t most_open = 16;  // Each keeps its inputs from being freed.
    const bool reduces = fusible.kind == Fusible::Kind::reduce;
    const TensorSpec& whole = spec(reduces ? instruction.inputs[0] : instruction.outputs[0]);
    const IterationSpace space{squeezed(whole.shape), order, whole.device};
    const std::optional<Placement> placement = place(trace_, instruction, order, space);
    if (!placement || fusible.is_view()) return false;
    if (open_.size() == most_open) close(&open_.front());
    join(open_.emplace_back(OpenGroup{{space}}), *placement, steps);
    return true;
  }

  void expect(const Instruction& instruction, OpenGroup& group, std::optional<DimSet> dims) {
    RunValue& value = values_[instruction.outputs[0]];
    value.group = &group;
    value.dims = dims;
    value.requires_grad = result_requires_grad(instruction);
  }

  /// A group's list of inputs counts as one use of each.
  void add_input(OpenGroup& group, const FusedInput& input) {
    if (std::ranges::count(group.inputs, input) == 0) return group.inputs.push_back(input);
    take(input.id);
  }

  void join(OpenGroup& group, const Placement& placement, int steps) {
    const Instruction& instruction = *placement.instruction;
    expect(instruction, group, placement.is_total ? std::nullopt : std::optional(placement.dims));
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const ValueId id = instruction.inputs[i];
      if (id == no_value) continue;
      if (values_[id].group == &group) {
        --values_[id].uses;
      } else {
        add_input(group, {id, placement.operand_dims.at(i)});
      }
    }
    group.members.push_back(placement);
    group.space.row_dims = std::max(group.space.row_dims, placement.row_dims);
    group.steps += steps;
    group.requires_grad = group.requires_grad || values_[instruction.outputs[0]].requires_grad;
  }

  static bool can_merge(const IterationSpace& a, const IterationSpace& b) {
    return a.shape == b.shape && a.order == b.order &&
           (a.row_dims == b.row_dims || a.row_dims == 0 || b.row_dims == 0);
  }

  void merge(OpenGroup& group, const OpenGroup& other) {
    for (const FusedInput& input : other.inputs) add_input(group, input);
    for (const Placement& member : other.members) {
      group.members.push_back(member);
      values_[member.instruction->outputs[0]].group = &group;
    }
    for (const Instruction* sequel : other.sequels) {
      group.sequels.push_back(sequel);
      values_[sequel->outputs[0]].group = &group;
    }
    group.space.row_dims = std::max(group.space.row_dims, other.space.row_dims);
    group.steps += other.steps;
    group.requires_grad = group.requires_grad || other.requires_grad;
    open_.remove_if([&](const OpenGroup& one) { return &one == &other; });
  }

  /// By itself an operation has a kernel of its own. But on the CPU, a large one is faster in the
  /// memory of an input that is no longer needed.
  bool is_worth_fusing(const OpenGroup& group) const {
    constexpr int64_t large = 1 << 16;
    const auto is_spent = [&](const FusedInput& input) {
      const RunValue& value = values_[input.id];
      return input.dims == group.space.all_dims() && value.uses == 1 && is_exclusive(value.tensor);
    };
    return group.members.size() > 1 ||
           (group.space.device.is_cpu() && group.space.shape.numel() >= large &&
            group.members[0].dims == group.space.all_dims() &&
            std::ranges::any_of(group.inputs, is_spent));
  }

  void run_kernel(OpenGroup& group) {
    Tensors inputs;
    inputs.reserve(group.inputs.size());
    for (const FusedInput& input : group.inputs) inputs.push_back(take(input.id));
    for (const Placement& member : group.members) {
      const ValueId id = member.instruction->outputs[0];
      if (values_[id].uses > 0) group.outputs.push_back(id);
    }
    const GradMode recording(group.requires_grad);
    const void* module = group.members.back().instruction->module;
    const RunningModule running(module != nullptr ? module : running_module);
    Tensors outputs = apply_fused(trace_, group, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool is_linked_in_vain =
          outputs[i].requires_grad() && !values_[group.outputs[i]].requires_grad;
      set(group.outputs[i], is_linked_in_vain ? outputs[i].detach() : std::move(outputs[i]));
    }
  }

  /// Runs the group, unless it is null.
  void close(OpenGroup* group) {
    if (group == nullptr) return;
    if (is_worth_fusing(*group)) {
      run_kernel(*group);
    } else {
      run_only_member(*group);
    }
    for (const Instruction* sequel : group->sequels) run_alone(*sequel);
    open_.remove_if([&](const OpenGroup& one) { return &one == group; });
  }

  void run_only_member(const OpenGroup& group) {
    const Instruction& instruction = *group.members[0].instruction;
    for_each_operand(instruction, [&](ValueId id) { ++values_[id].uses; });
    for (const FusedInput& input : group.inputs) --values_[input.id].uses;
    run_alone(instruction);
  }

  const FunctionTrace& trace_;
  std::vector<RunValue> values_;
  std::list<OpenGroup> open_;
  bool records_ = is_grad_enabled();
};

}  // namespace

Tensors run_fused(const FunctionTrace& trace, Tensors inputs) {
  const Autocast no_autocast(std::nullopt);  // Its conversions are among the instructions.
  return Fuser(trace, std::move(inputs)).run();
}

}  // namespace stretto
