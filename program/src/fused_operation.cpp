#include "fused_operation.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/memory/views.h"
#include "core/text.h"
#include "fused_gradient.h"
#include "fused_steps.h"
#include "fusion.h"
#include "stretto/autograd/conversion.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// The number of an operand in a trace of the group alone: first the inputs, and then the members.
ValueId id_within(const FusionGroup& group, const Placement& member, size_t operand) {
  const ValueId id = member.instruction->inputs[operand];
  if (id == no_value) return no_value;
  const auto input =
      std::ranges::find(group.inputs, FusedInput{id, member.operand_dims.at(operand)});
  const auto maker = std::ranges::find(
      group.members, id, [](const Placement& other) { return other.instruction->outputs[0]; });
  return static_cast<ValueId>(input != group.inputs.end()
                                  ? input - group.inputs.begin()
                                  : std::ssize(group.inputs) + (maker - group.members.begin()));
}

bool is_output_of(const FusionGroup& group, const Placement& member) {
  return std::ranges::count(group.outputs, member.instruction->outputs[0]) > 0;
}

/// Equal for groups that one plan serves.
std::string plan_key(const FunctionTrace& trace, const FusionGroup& group,
                     const std::vector<bool>& needs) {
  std::vector<int64_t> words;
  words.reserve(24 * group.members.size() + 32);
  const auto add = [&](auto... values) { (words.push_back(static_cast<int64_t>(values)), ...); };
  const auto add_shape = [&](const Shape& shape) {
    add(shape.size());
    words.insert(words.end(), shape.begin(), shape.end());
  };
  const auto add_value = [&](ValueId id, DimSet dims) {
    add_shape(trace.values[id].spec.shape);
    add(trace.values[id].spec.dtype, dims);
  };
  add_shape(group.space.shape);
  add_shape(group.space.order);
  add(group.space.device.type, group.space.device.index, group.space.row_dims, group.inputs.size());
  for (size_t i = 0; i < group.inputs.size(); ++i) {
    add_value(group.inputs[i].id, group.inputs[i].dims);
    add(needs[i]);
  }
  for (const Placement& member : group.members) {
    const Instruction& instruction = *member.instruction;
    const Fusible fusible = instruction.fusible.value_or(Fusible());
    add(fusible.kind, fusible.op, fusible.computed, instruction.has_gradient,
        is_output_of(group, member));
    add_shape(fusible.dims);
    add_value(instruction.outputs[0], member.dims);
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      add(id_within(group, member, i));
      if (instruction.inputs[i] == no_value)
        add(std::bit_cast<int64_t>(fusible.numbers.at(i).value_or(0)));
    }
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
}

/// All that is worked out once for a group.
class FusedPlan {
 public:
  FusedPlan(const FunctionTrace& trace, const FusionGroup& group, const std::vector<bool>& needs)
      : space(group.space), steps(steps_for(trace, group)) {
    forward.input_count = group.inputs.size();
    for (const FusedInput& input : group.inputs) {
      forward.values.push_back({trace.values[input.id].spec});
      input_dims.push_back(input.dims);
    }
    for (const Placement& member : group.members) {
      Instruction own = *member.instruction;
      const TensorSpec& spec = trace.values[own.outputs[0]].spec;
      for (size_t i = 0; i < own.inputs.size(); ++i) own.inputs[i] = id_within(group, member, i);
      own.outputs[0] = static_cast<ValueId>(forward.values.size());
      if (is_output_of(group, member)) {
        forward.outputs.push_back(own.outputs[0]);
        results.push_back(spec);
        result_strides.push_back(strides_of(spec.shape, member.dims));
      }
      forward.values.push_back({spec});
      forward.instructions.push_back(std::move(own));
    }
    if (std::ranges::count(needs, true) > 0)
      whole_gradient = &gradient(needs, std::vector(results.size(), true));
  }

  const GradientTrace& gradient(const std::vector<bool>& needs,
                                const std::vector<bool>& has_grads) const {
    const std::scoped_lock lock(mutex_);
    return gradients_.try_emplace({needs, has_grads}, forward, needs, has_grads).first->second;
  }

  /// `place` counts the inputs, and then the outputs.
  bool keeps(size_t place) const {
    return whole_gradient != nullptr && whole_gradient->uses[place];
  }

  IterationSpace space;
  std::vector<kernels::FusedStep> steps;
  FunctionTrace forward;
  std::vector<DimSet> input_dims;
  std::vector<TensorSpec> results;
  std::vector<Shape> result_strides;
  const GradientTrace* whole_gradient = nullptr;

 private:
  /// Dense, in the order of the space.
  Shape strides_of(const Shape& shape, DimSet dims) const {
    Shape by_dim = space.shape;
    int64_t stride = 1;
    for (int place = space.order.size() - 1; place >= 0; --place) {
      const auto dim = static_cast<int>(space.order[place]);
      if ((dims >> dim & 1U) != 0) by_dim[dim] = std::exchange(stride, stride * space.shape[dim]);
    }
    Shape strides = shape;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) continue;
      strides[dim] = by_dim[std::countr_zero(dims)];
      dims &= dims - 1;
    }
    return views::dense_strides(shape, strides);
  }

  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::vector<bool>, std::vector<bool>>, GradientTrace> gradients_;
};

/// `x` over the whole space, with the dimensions in the order of memory.
Tensor across_space(const Tensor& x, DimSet dims, const IterationSpace& space) {
  std::array<int64_t, Shape::max_rank> by_dim{};
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (x.shape()[dim] == 1) continue;
    by_dim.at(std::countr_zero(dims)) = x.strides()[dim];
    dims &= dims - 1;
  }
  Shape shape;
  Shape strides;
  for (const int64_t dim : space.order) {
    shape.push_back(space.shape[static_cast<int>(dim)]);
    strides.push_back(by_dim.at(dim));
  }
  return views::restride(x, shape, strides);
}

struct FusedOperation {
  static constexpr const char* name = "fused";
  std::shared_ptr<const FusedPlan> plan;

  std::vector<Attribute> attributes() const {
    std::vector<std::string> names;
    names.reserve(plan->forward.instructions.size());
    for (const Instruction& part : plan->forward.instructions)
      names.emplace_back(part.operation.name());
    return {{"parts", join(names)}};
  }

  std::vector<TensorSpec> infer(const Tensors& /*x*/) const { return plan->results; }

  /// The memory of an input that nothing else needs, if one fits; or else new memory.
  Tensor room_for(size_t output, const Tensors& x) const {
    const auto& [shape, dtype, device] = plan->results[output];
    const Shape& strides = plan->result_strides[output];
    for (size_t i = 0; shape.numel() == plan->space.shape.numel() && i < x.size(); ++i) {
      if (!plan->keeps(i) && x[i].dtype() == dtype && x[i].shape() == shape && is_exclusive(x[i]) &&
          views::same_strides(shape, x[i].strides(), strides) &&
          may_overwrite(plan->steps, i, output))
        return views::restride(x[i], shape, strides);
    }
    return views::restride(empty({shape.numel()}, {dtype, device}), shape, strides);
  }

  /// A buffer that the separate operations would not keep may be changed before the backward pass.
  bool keeps_copy(size_t input, const Tensors& inputs, const ForwardContext& context) const {
    constexpr int64_t small = 4096;
    const Tensor& x = inputs[input];
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].storage() == x.storage() &&
          (context.needs_grad(i) || plan->whole_gradient->uses_directly[i]))
        return false;
    }
    return (x.numel() <= small || x.numel() < plan->space.shape.numel()) && !is_exclusive(x);
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const IterationSpace& space = plan->space;
    kernels::FusedElementwise kernel{
        .steps = plan->steps,
        .row_length = space.shape_of(space.last_dims(space.row_dims)).numel()};
    for (size_t i = 0; i < x.size(); ++i) {
      if (plan->keeps(i)) context.keep_input(i, keeps_copy(i, x, context) ? clone(x[i]) : x[i]);
    }
    for (size_t i = 0; i < plan->results.size(); ++i) kernel.outputs.push_back(room_for(i, x));
    for (size_t i = 0; i < x.size(); ++i)
      kernel.inputs.push_back(across_space(x[i], plan->input_dims[i], space));
    kernel.shape = kernel.inputs[0].shape();
    launch(space.device, kernel);
    for (size_t i = 0; i < plan->results.size(); ++i) {
      if (plan->keeps(x.size() + i)) context.keep_output(i, kernel.outputs[i]);
    }
    return std::move(kernel.outputs);
  }

  Gradients gradient(const Tensors& /*grads*/, const GradientContext& context) const {
    Tensors grads = context.take_grads();
    std::vector<bool> has_grads;
    has_grads.reserve(grads.size());
    for (const Tensor& grad : grads) has_grads.push_back(grad.defined());
    const GradientTrace& backward = plan->gradient(context.needs, has_grads);
    Tensors given;
    for (size_t i = 0; i < context.needs.size(); ++i)
      given.push_back(backward.uses[i] ? context.input(i) : Tensor());
    for (size_t i = 0; i < grads.size(); ++i)
      given.push_back(backward.uses[given.size()] ? context.output(i) : Tensor());
    std::ranges::move(grads, std::back_inserter(given));
    return run_fused(backward.trace, std::move(given));
  }
};

}  // namespace

Tensors apply_fused(const FunctionTrace& trace, const FusionGroup& group, Tensors inputs) {
  constexpr size_t most_plans = 1024;  // A number that follows a schedule makes new ones for ever.
  static thread_local std::unordered_map<std::string, std::shared_ptr<const FusedPlan>> plans;
  std::vector<bool> needs;
  needs.reserve(inputs.size());
  for (const Tensor& x : inputs) needs.push_back(is_grad_enabled() && x.requires_grad());
  if (plans.size() == most_plans) plans.clear();
  std::shared_ptr<const FusedPlan>& plan = plans[plan_key(trace, group, needs)];
  if (!plan) plan = std::make_shared<FusedPlan>(trace, group, needs);
  return apply(FusedOperation{plan}, std::move(inputs));
}

}  // namespace stretto
