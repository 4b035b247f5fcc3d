#include "stretto/program/program.h"

#include <ostream>
#include <utility>

#include "batching.h"
#include "core/check.h"
#include "printing.h"
#include "stretto/autograd/autocast.h"

namespace stretto {

struct Program::Impl {
  Impl(const TracedFunction& function, const Tensors& examples) : recording(function, examples) {
    const FunctionTrace& traced = recording.traced;
    last_uses.resize(traced.values.size());
    for (size_t i = 0; i < traced.instructions.size(); ++i) {
      for (const auto* ids : {&traced.instructions[i].inputs, &traced.instructions[i].outputs}) {
        for (const ValueId id : *ids) {
          if (id != no_value) last_uses[id] = i;
        }
      }
    }
    for (const ValueId id : traced.outputs) {
      if (id != no_value) last_uses[id] = traced.instructions.size();
    }
  }

  BatchedTrace recording;
  std::vector<size_t> last_uses;  // For each value, the instruction after which it is dropped.
};

Tensors Program::operator()(const Tensors& inputs) const {
  const FunctionTrace& traced = impl_->recording.traced;
  const int64_t batch_size = impl_->recording.batch_size_of(inputs);
  Tensors values = inputs;
  for (size_t id = inputs.size(); id < traced.values.size(); ++id)
    values.push_back(traced.values[id].constant);
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    Tensors found;
    found.reserve(ids.size());
    for (const ValueId id : ids) found.push_back(id == no_value ? Tensor() : values[id]);
    return found;
  };

  const Autocast no_autocast(std::nullopt);  // Its conversions are among the instructions.
  for (size_t i = 0; i < traced.instructions.size(); ++i) {
    const Instruction& instruction = traced.instructions[i];
    const GradMode recording(is_grad_enabled() && instruction.has_gradient);
    const Tensors outputs =
        apply(impl_->recording.operation(i, batch_size), look_up(instruction.inputs));
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (impl_->last_uses[instruction.outputs[k]] > i) values[instruction.outputs[k]] = outputs[k];
    }
    for (const ValueId id : instruction.inputs) {
      if (id != no_value && impl_->last_uses[id] == i) values[id] = {};
    }
  }
  return look_up(traced.outputs);
}

Tensor Program::operator()(const Tensor& input) const {
  const size_t outputs = impl_->recording.traced.outputs.size();
  require(outputs == 1, "the program has {} outputs; call it with a list of tensors to get them",
          outputs);
  return (*this)(Tensors{input})[0];
}

Program trace(const TracedFunction& function, const Tensors& examples) {
  return Program(std::make_shared<const Program::Impl>(function, examples));
}

Program trace(const std::function<Tensor(const Tensors&)>& function, const Tensors& examples) {
  return trace([&](const Tensors& inputs) { return Tensors{function(inputs)}; }, examples);
}

Program trace(const std::function<Tensor(const Tensor&)>& function, const Tensor& example) {
  return trace([&](const Tensors& inputs) { return function(inputs[0]); }, Tensors{example});
}

std::string to_string(const Program& program) { return listing_of(program.impl_->recording); }
std::ostream& operator<<(std::ostream& stream, const Program& program) {
  return stream << to_string(program);
}

}  // namespace stretto
