#include "recurrent_steps.h"

#include "autograd/exporting.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/recurrence.h"
#include "stretto/program/compile.h"
#include "stretto/runtime/launch.h"

namespace stretto::nn {
namespace {

RecurrentState lstm_step_by_step(const Sequences& sequences, const RecurrentState& first,
                                 const Tensor& weight) {
  return run_steps([&](const Tensor& projected,
                       const RecurrentState& state) { return lstm_step(projected, state, weight); },
                   sequences, first);
}

/// Its inputs are the projected ones, the first h and c, the weight, and `is_real`.
struct LstmOperation {
  static constexpr const char* name = "lstm_steps";
  bool is_reverse;

  std::vector<Attribute> attributes() const { return {{"reverse", is_reverse}}; }

  static std::vector<TensorSpec> infer(const Tensors& x) {
    return {spec_of(x[1], {x[0].size(0), x[1].size(0), x[1].size(1)}), spec_of(x[2])};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor h = context.new_result();
    const kernels::LstmProblem problem{contiguous(x[3]),
                                       contiguous(x[2]),
                                       x[4].defined() ? contiguous(x[4]) : Tensor(),
                                       is_reverse,
                                       empty(x[0].shape(), options_of(h)),
                                       empty_like(h)};
    launch(h.device(), kernels::LstmSteps{problem, contiguous(x[0]), contiguous(x[1]), h});
    context.keep_output(0, h);
    context.keep_state(problem);
    return {h, problem.c.select(0, is_reverse ? 0 : -1).clone()};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const auto& problem = context.state<kernels::LstmProblem>();
    for (const size_t kept : {2, 3, 4}) context.input(kept);  // Checks that they are unchanged.
    const kernels::LstmStepsBackward k{
        problem, grads[0].defined() ? contiguous(grads[0]) : zeros_like(problem.c),
        grads[1].defined() ? contiguous(grads[1]).clone() : zeros_like(problem.first_c),
        empty_like(problem.first_c), empty_like(problem.gates)};
    launch(problem.c.device(), k);
    Gradients gradients{k.grad_projected, k.grad_first_h, k.grad_c, {}, {}};
    if (!context.needs[3]) return gradients;
    // One product for all the steps. The first has its h from elsewhere.
    const int64_t later = problem.c.size(0) - 1;
    const Tensor grad = k.grad_projected.narrow(0, is_reverse ? 0 : 1, later).flatten(0, 1);
    const Tensor h = context.output().narrow(0, is_reverse ? 1 : 0, later).flatten(0, 1);
    gradients[3] = matmul(grad.transpose(), h);
    gradients[3] +=
        matmul(k.grad_projected.select(0, is_reverse ? -1 : 0).transpose(), context.input(1));
    return gradients;
  }

  Tensors decompose(const Tensors& x) const {
    const RecurrentState result = lstm_step_by_step({x[0], x[4], is_reverse}, {x[1], x[2]}, x[3]);
    return {result.h, result.c};
  }
};

RecurrentState gru_step_by_step(const Sequences& sequences, const RecurrentState& first,
                                const Tensor& weight, const Tensor& bias) {
  return run_steps(
      [&](const Tensor& projected, const RecurrentState& state) {
        return gru_step(projected, state, weight, bias);
      },
      sequences, first);
}

/// For an export, in which a loop over the steps would fix their number. Its inputs are those of
/// LstmOperation, and a GRU's bias.
struct ExportedSteps {
  bool is_lstm;
  bool is_reverse;

  std::string_view name() const { return is_lstm ? LstmOperation::name : "gru_steps"; }
  std::vector<Attribute> attributes() const { return {{"reverse", is_reverse}}; }

  std::vector<TensorSpec> infer(const Tensors& x) const {
    if (is_lstm) return LstmOperation::infer(x);
    return {spec_of(x[1], {x[0].size(0), x[1].size(0), x[1].size(1)})};
  }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    if (is_lstm) return LstmOperation{is_reverse}.decompose(x);
    return {gru_step_by_step({x[0], x[4], is_reverse}, {x[1], {}}, x[3], x[5]).h};
  }
};

}  // namespace

RecurrentState run_gru_steps(const Sequences& sequences, const RecurrentState& state,
                             const Tensor& weight, const Tensor& bias) {
  if (!Exporting::is_on) return gru_step_by_step(sequences, state, weight, bias);
  return {apply(ExportedSteps{false, sequences.is_reverse},
                {sequences.projected, state.h, {}, weight, sequences.is_real, bias})[0],
          {}};
}

RecurrentState lstm_step(const Tensor& projected, const RecurrentState& state,
                         const Tensor& weight) {
  const Tensors gates = chunk(projected + stretto::linear(state.h, weight), 4, 1);
  const Tensor c = gates[1].sigmoid() * state.c + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * c.tanh(), c};
}

RecurrentState gru_step(const Tensor& projected, const RecurrentState& state, const Tensor& weight,
                        const Tensor& bias) {
  const int64_t both = 2 * state.h.size(1);
  const Tensor recurrent = stretto::linear(state.h, weight, bias);
  const Tensors gates =
      chunk((projected.slice(1, 0, both) + recurrent.slice(1, 0, both)).sigmoid(), 2, 1);
  const Tensor candidate = (projected.slice(1, both) + gates[0] * recurrent.slice(1, both)).tanh();
  return {candidate + gates[1] * (state.h - candidate), {}};
}

RecurrentState run_steps(
    const std::function<RecurrentState(const Tensor&, const RecurrentState&)>& step,
    const Sequences& sequences, RecurrentState state) {
  // On a GPU, a step's time goes into its launches.
  const stretto::detail::CompiledCall compiled(nullptr, !state.h.device().is_cpu());
  Tensors outputs(sequences.projected.size(0));
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    const int64_t t = sequences.is_reverse ? std::ssize(outputs) - 1 - i : i;
    const RecurrentState next = step(sequences.projected.select(0, t), state);
    const Tensor goes_on = sequences.is_real.defined() ? sequences.is_real.select(0, t) : Tensor();
    const auto advance = [&](Tensor& now, const Tensor& then) {
      now = goes_on.defined() && then.defined() ? where(goes_on, then, now) : then;
    };
    advance(state.h, next.h);
    advance(state.c, next.c);
    outputs[t] = state.h;
  }
  return {stack(outputs), state.c};
}

RecurrentState run_lstm_steps(const Sequences& sequences, const RecurrentState& state,
                              const Tensor& weight) {
  const auto is_like_weight = [&](const Tensor& x) {
    return x.dtype() == weight.dtype() && x.device() == weight.device() && x.numel() > 0;
  };
  const bool has_kernel = is_like_weight(sequences.projected) && is_like_weight(state.h) &&
                          is_like_weight(state.c) &&
                          can_launch(weight.device(), kernels::LstmSteps{{weight}});
  if (!has_kernel && !Exporting::is_on) return lstm_step_by_step(sequences, state, weight);
  const Tensors results = apply(has_kernel ? Operation(LstmOperation{sequences.is_reverse})
                                           : ExportedSteps{true, sequences.is_reverse},
                                {sequences.projected, state.h, state.c, weight, sequences.is_real});
  return {results[0], results[1]};
}

}  // namespace stretto::nn
