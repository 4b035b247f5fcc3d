#include "commands/bench_workload.h"

#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "workshop/evaluation.h"

namespace stretto::recipes::commands {
namespace {

/// `forward` also clears the gradients of the pass before.
std::function<void()> with_backward(std::function<Tensor()> forward) {
  return [forward = std::move(forward), gradient = Tensor()]() mutable {
    const Tensor output = forward();
    if (!output.requires_grad()) return;
    if (!gradient.defined())
      gradient = randn(output.shape(), options_of(output, output.dim() == 4 ? Layout::channels_last
                                                                            : Layout::contiguous));
    output.backward({.gradient = gradient});
  };
}

}  // namespace

Workload workload_of(const BenchCase& layers, const BenchTarget& target) {
  const auto prepare = [layers, target] {
    seed_all(0);
    const nn::ModulePtr module = layers.make();
    module->to(target.device);
    const Tensor input =
        randn(layers.input, {target.dtype(), target.device, Layout::channels_last});
    input.set_requires_grad(layers.input_has_gradient);
    return with_backward([=] {
      const Autocast autocast(narrow_type(target.precision));
      module->zero_grad();
      input.clear_grad();
      return (*module)(input);
    });
  };
  return {fmt::format("{}, on {}", layers.name, layers.input), prepare};
}

Workload workload_of(const kernels::OpCase& op, const BenchTarget& target) {
  const auto prepare = [op, target] {
    std::vector<Tensor> inputs = op.make_inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = to(kernels::as_type(inputs[i], target.dtype()), target.device);
      if (op.inputs[i].role == kernels::OpCase::Role::variable) inputs[i].set_requires_grad();
    }
    return with_backward([=] {
      for (const Tensor& input : inputs) input.clear_grad();
      return op.run(inputs);
    });
  };
  return {op.name(), prepare};
}

}  // namespace stretto::recipes::commands
