#include "fused_gradient.h"

#include <algorithm>

#include "stretto/autograd/arithmetic.h"

namespace stretto {
namespace {

Tensors values_of(const Tensors& values, const std::vector<ValueId>& ids) {
  Tensors found;
  found.reserve(ids.size());
  for (const ValueId id : ids) found.push_back(id == no_value ? Tensor() : values[id]);
  return found;
}

std::vector<bool> wanted_gradients(const FunctionTrace& forward, std::vector<bool> needs) {
  needs.resize(forward.values.size());
  for (const Instruction& instruction : forward.instructions) {
    const ValueId id = instruction.outputs[0];
    needs[id] = instruction.has_gradient && is_floating(forward.values[id].spec.dtype) &&
                std::ranges::any_of(instruction.inputs, [&](ValueId input) {
                  return input != no_value && needs[input];
                });
  }
  return needs;
}

Tensors differentiate(const FunctionTrace& forward, const std::vector<bool>& needs,
                      const std::vector<bool>& has_grads, const Tensors& given) {
  const size_t outputs = forward.outputs.size();
  Tensors values(forward.values.size());
  Tensors grads(forward.values.size());
  std::copy_n(given.begin(), forward.input_count, values.begin());
  for (size_t i = 0; i < outputs; ++i) {
    values[forward.outputs[i]] = given[forward.input_count + i];
    if (has_grads[i]) grads[forward.outputs[i]] = given[forward.input_count + outputs + i];
  }
  for (const Instruction& instruction : forward.instructions) {
    const GradMode recording(instruction.has_gradient);
    Tensor& value = values[instruction.outputs[0]];
    if (!value.defined()) value = instruction.operation(values_of(values, instruction.inputs))[0];
  }

  const std::vector<bool> wanted = wanted_gradients(forward, needs);
  for (size_t i = forward.instructions.size(); i-- > 0;) {
    const Instruction& instruction = forward.instructions[i];
    const ValueId result = instruction.outputs[0];
    if (!wanted[result] || !grads[result].defined()) continue;
    std::vector<bool> own_needs;
    own_needs.reserve(instruction.inputs.size());
    for (const ValueId id : instruction.inputs) own_needs.push_back(id != no_value && wanted[id]);
    const Gradients parts =
        traced_gradient(instruction.operation, values_of(values, instruction.inputs),
                        values[result], grads[result], own_needs);
    for (size_t k = 0; k < parts.size(); ++k) {
      if (!parts[k].defined()) continue;
      Tensor& total = grads[instruction.inputs[k]];
      total = total.defined() ? total + parts[k] : parts[k];
    }
  }
  grads.resize(forward.input_count);
  return grads;
}

}  // namespace

GradientTrace::GradientTrace(const FunctionTrace& forward, const std::vector<bool>& needs,
                             const std::vector<bool>& has_grads) {
  std::vector<TensorSpec> specs;
  specs.reserve(forward.input_count + 2 * forward.outputs.size());
  for (size_t id = 0; id < forward.input_count; ++id) specs.push_back(forward.values[id].spec);
  for (int copy = 0; copy < 2; ++copy) {
    for (const ValueId id : forward.outputs) specs.push_back(forward.values[id].spec);
  }
  trace = record_function(
      [&](const Tensors& given) { return differentiate(forward, needs, has_grads, given); }, specs);

  const size_t repeated = forward.instructions.size() - forward.outputs.size();
  uses.resize(trace.values.size());
  uses_directly.resize(trace.values.size());
  for (const ValueId id : trace.outputs) {
    if (id != no_value) uses[id] = true;
  }
  for (size_t i = trace.instructions.size(); i-- > 0;) {
    Instruction& instruction = trace.instructions[i];
    instruction.module = nullptr;  // It serves any module.
    if (std::ranges::none_of(instruction.outputs, [&](ValueId id) { return uses[id]; })) {
      trace.instructions.erase(trace.instructions.begin() + static_cast<ptrdiff_t>(i));
      continue;
    }
    for (const ValueId id : instruction.inputs) {
      if (id == no_value) continue;
      uses[id] = true;
      if (i >= repeated) uses_directly[id] = true;
    }
  }
}

}  // namespace stretto
