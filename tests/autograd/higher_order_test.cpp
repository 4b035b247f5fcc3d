#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "autograd/decomposing.h"
#include "autograd/evaluation.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/optim/optimizer.h"
#include "testing/golden.h"
#include "workshop/src/gradient_check.h"

namespace stretto::testing {
namespace {

/// A case whose output is all the gradients of `op`. The output's own gradient depends on it, so
/// that what a gradient does with that is differentiated too.
OpCase gradients_as_case(const OpCase& op) {
  return {op.expression, op.inputs, [op](Args given) {
            Tensors inputs = given;
            Tensors variables;
            for (size_t i = 0; i < inputs.size(); ++i) {
              if (op.inputs[i].role != Role::variable) continue;
              if (!inputs[i].requires_grad()) inputs[i] = inputs[i].detach().set_requires_grad();
              variables.push_back(inputs[i]);
            }
            const Tensor output = op.run(inputs);
            const Tensor weights =
                pattern(output.shape(), 7) + sin(where(isfinite(output), output, 0) / 4);
            Tensors parts = grad(output, variables, {.gradient = weights, .create_graph = true});
            for (Tensor& part : parts) part = flatten(part);
            return concatenate(parts) + 0 * sum(variables[0]);
          }};
}

bool is_differentiable(const OpCase& op) {
  return evaluate(op, op.make_inputs(), DType::float64).size() > 1;
}

bool is_small(const OpCase& op) {
  return std::ranges::all_of(op.inputs,
                             [](const Input& input) { return input.shape.numel() <= 2000; });
}

TEST_CASE("second derivatives of every operation agree with finite differences") {
  std::set<std::string> expressions;
  for (const OpCase& op : builtin_cases()) {
    // Larger shapes are there for the kernels, and only repeat the formulas.
    const bool is_first = expressions.insert(op.expression).second;
    if ((!is_first && !is_small(op)) || !is_differentiable(op)) continue;
    INFO(op.name());
    CHECK(kernels::gradient_fault(gradients_as_case(op)).value_or("") == "");
  }
}

TEST_CASE("gradients in operations are those of the fused kernels") {
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    Tensors inputs = op.make_inputs();
    const Tensors expected = evaluate(op, inputs, DType::float64);
    Tensors variables;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op.inputs[i].role == Role::variable) variables.push_back(inputs[i].set_requires_grad());
    }
    if (expected.size() == 1) continue;
    const Tensor output = op.run(inputs);
    Tensors actual =
        grad(output, variables,
             {.gradient = pattern(output.shape(), kernels::cotangent_seed), .create_graph = true});
    actual.insert(actual.begin(), output);
    check_agreement(actual, expected, 1e-10);
  }
}

TEST_CASE("decompositions give the values and gradients of the fused operations") {
  for (const OpCase& op : builtin_cases()) {
    INFO(op.name());
    const Tensors expected = evaluate(op, op.make_inputs(), DType::float64);
    const Decomposing decomposing;
    check_agreement(evaluate(op, op.make_inputs(), DType::float64), expected, 1e-10);
  }
}

TEST_CASE(
    "a decomposed batch norm updates its statistics as the fused one does, and a second derivative "
    "does not") {
  const Tensor x = pattern({3, 2, 4, 5}, 0).set_requires_grad();
  const auto statistics_after = [&](const std::function<void(const BatchNormArguments&)>& work) {
    const BatchNormArguments norm{.running_mean = pattern({2}, 1),
                                  .running_var = pattern({2}, 2, 1, 2),
                                  .num_batches_tracked = arange(1)};
    work(norm);
    return Tensors{norm.running_mean, norm.running_var, norm.num_batches_tracked};
  };
  const Tensors expected = statistics_after([&](const auto& norm) { batch_norm(x, norm); });
  CHECK(expected[2].item() == 1);
  check_agreement(statistics_after([&](const auto& norm) {
                    const Decomposing decomposing;
                    batch_norm(x, norm);
                  }),
                  expected, 1e-12);
  check_agreement(
      statistics_after([&](const auto& norm) {
        sum(square(grad(sum(exp(batch_norm(x, norm))), {x}, {.create_graph = true})[0])).backward();
      }),
      expected, 0);
}

TEST_CASE("derivatives go to any order") {
  const Tensor x = tensor({0.3, -1.2}).set_requires_grad();
  const auto derivative = [&](Tensor y, int order) {
    for (; order > 0; --order) y = grad(sum(y), {x}, {.create_graph = true})[0];
    return y;
  };
  CHECK(relative_error(derivative(sin(2 * x), 5), 32 * cos(2 * x)) < 1e-14);
  CHECK(relative_error(derivative(pow(x, 6), 4), 360 * x * x) < 1e-14);
  // The fourth derivative of x Φ(x) is (x⁴ - 7x² + 4) times -φ(x).
  const Tensor density = exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
  CHECK(relative_error(derivative(gelu(x), 4), -(pow(x, 4) - 7 * x * x + 4) * density) < 1e-13);
}

TEST_CASE("third derivatives of the fused operations agree with finite differences") {
  const OpCases cases{
      {"conv2d", {{{2, 2, 4, 3}}, {{3, 2, 2, 2}}}, [](Args x) { return conv2d(x[0], x[1]); }},
      {"layer_norm",
       {{{3, 5}}, {{5}}, {{3, 5}}},
       [](Args x) { return layer_norm(x[0], {.weight = x[1], .residual = x[2]}); }},
      {"attention",
       {{{1, 3, 2, 2}}},
       [](Args x) { return attention(x[0], x[0], x[0], {.causal = true}); }},
      {"batch_norm",
       {{{3, 2, 2, 2}}, {{2}}},
       [](Args x) { return batch_norm(x[0], {.weight = x[1]}); }},
  };
  for (const OpCase& op : cases) {
    INFO(op.name());
    CHECK(kernels::gradient_fault(gradients_as_case(gradients_as_case(op))).value_or("") == "");
  }
}

TEST_CASE("an operation from record says that it has no second derivative") {
  const Tensor x = tensor({2.0}).set_requires_grad();
  const Tensor y =
      record("twice", {x}, x.detach() * 2,
             [](const Tensor& grad, const BackwardContext&) { return Gradients{grad * 2}; });
  CHECK(grad(y, {x}, {.retain_graph = true})[0].item() == 2);
  CHECK_FAILS(grad(y, {x}, {.create_graph = true}), "twice", "no second derivative");
}

TEST_CASE("a physics-informed network has PyTorch's losses") {
  // Burgers' equation, u_t + u u_x = 0.05 u_xx, from u = -sin(πx).
  const auto network =
      nn::sequential({nn::linear({2, 16}), nn::linear({16, 16}), nn::linear({16, 1})});
  const Tensors weights = network->parameters();
  for (size_t i = 0; i < weights.size(); ++i)
    copy_(weights[i].detach(), pattern(weights[i].shape(), static_cast<int64_t>(i), -0.5, 0.5));
  const auto solution = [&](const Tensor& x, const Tensor& t) {
    Tensor y = concatenate({x, t}, 1);
    for (const auto& [name, layer] : network->children())
      y = name == "2" ? layer(y) : tanh(layer(y));
    return y;
  };

  const optim::OptimizerPtr optimizer = optim::adam(weights, {.lr = 0.01});
  const Doubles expected = read_golden("physics_informed")["losses"];
  REQUIRE(expected.size() == 10);
  for (int64_t step = 0; step < 10; ++step) {
    const Tensor x = float_pattern({64, 1}, 100 + step).set_requires_grad();
    const Tensor t = float_pattern({64, 1}, 200 + step, 0, 1).set_requires_grad();
    const Tensor u = solution(x, t);
    const Tensors first = grad(sum(u), {x, t}, {.create_graph = true});
    const Tensor u_xx = grad(sum(first[0]), {x}, {.create_graph = true})[0];
    const Tensor start = solution(x, zeros_like(t)) + sin(std::numbers::pi * x);
    const Tensor loss =
        mean(square(first[1] + u * first[0] - 0.05 * u_xx)) * 10 + mean(square(start));
    optimizer->zero_grad();
    loss.backward();
    optimizer->step();
    CHECK(std::abs(loss.item() / expected[step] - 1) < 1e-4);
  }
}

}  // namespace
}  // namespace stretto::testing
