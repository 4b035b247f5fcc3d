#include "autograd/evaluation.h"
#include "stretto/core/random.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/program/program.h"

namespace stretto::testing {
namespace {

struct CheckpointOutcome {
  Tensors results;  // The loss, the gradients, the buffers, and what is drawn next.
  int64_t activation_bytes = 0;
};

/// One pass through eight groups of layers, each of which is checkpointed or not.
CheckpointOutcome run_groups(const std::function<nn::ModulePtr()>& make_group, const Tensor& input,
                             bool is_checkpointed, std::optional<DType> narrow) {
  seed_all(3);
  const auto model = nn::sequential({});
  for (int i = 0; i < 8; ++i) model->append(make_group());
  for (const Tensor& parameter : model->parameters()) set_grad(parameter, zeros_like(parameter));

  CheckpointOutcome outcome;
  const int64_t before = memory_stats().allocated_bytes;
  const auto measure = [&] {
    outcome.activation_bytes =
        std::max(outcome.activation_bytes, memory_stats().allocated_bytes - before);
  };
  Tensor x = input;  // It requires no gradient, and the parameters get theirs all the same.
  {
    const Autocast autocast(narrow);
    for (const auto& [name, group] : model->children()) {
      const auto run = [&measure, layers = group](const Tensor& y) {
        Tensor output = layers(y);
        measure();
        return output;
      };
      x = is_checkpointed ? checkpoint(run, x) : run(x);
    }
  }
  const Tensor loss = mean(square(to(x, DType::float32)));
  loss.backward();

  outcome.results = {loss, rand({4})};
  for (const Tensor& parameter : model->parameters()) outcome.results.push_back(parameter.grad());
  for (const auto& [name, buffer] : model->named_buffers()) outcome.results.push_back(buffer);
  return outcome;
}

nn::ModulePtr dense_group() {
  const auto group = nn::sequential({});
  for (int i = 0; i < 4; ++i) {
    for (const nn::ModulePtr& layer : std::vector<nn::ModulePtr>{
             nn::linear({32, 32}), nn::layer_norm({32}), nn::relu(), nn::dropout(0.2)})
      group->append(layer);
  }
  return group;
}

nn::ModulePtr convolution_group() {
  const auto group = nn::sequential({});
  for (int i = 0; i < 4; ++i) {
    for (const nn::ModulePtr& layer : std::vector<nn::ModulePtr>{
             nn::conv2d({.in_channels = 4, .out_channels = 4, .kernel_size = 3, .padding = 1}),
             nn::batch_norm({4}), nn::relu()})
      group->append(layer);
  }
  group->append(nn::dropout(0.2));
  return group;
}

TEST_CASE(
    "checkpointing gives the same bits, dropout and running statistics included, in half the "
    "memory") {
  for (const std::optional<DType> narrow : {std::optional<DType>(), {DType::bfloat16}}) {
    for (const auto& [make_group, shape] :
         {std::pair(&dense_group, Shape{256, 32}), {&convolution_group, {8, 4, 16, 16}}}) {
      const Tensor input = float_pattern(shape, 0);
      const CheckpointOutcome plain = run_groups(make_group, input, false, narrow);
      const CheckpointOutcome checkpointed = run_groups(make_group, input, true, narrow);
      check_agreement(checkpointed.results, plain.results, 0);
      INFO(checkpointed.activation_bytes, " of ", plain.activation_bytes);
      CHECK(2 * checkpointed.activation_bytes <= plain.activation_bytes);
    }
  }
}

TEST_CASE("checkpoints nest, and work with grad, second derivatives and repeated passes") {
  const Tensor x = pattern({3, 4}, 0).set_requires_grad();
  const Tensor weight = pattern({4, 4}, 1).set_requires_grad();
  const auto results = [&](bool is_checkpointed) {
    seed_all(1);
    const auto inner = [&](const Tensor& y) { return dropout(tanh(linear(y, weight)), 0.3); };
    const auto outer = [&](const Tensors& y) {
      const Tensor hidden = is_checkpointed ? checkpoint(inner, sin(y[0])) : inner(sin(y[0]));
      return Tensors{dropout(exp(hidden), 0.3), hidden * y[1]};
    };
    const Tensors outputs = is_checkpointed ? checkpoint(outer, {x, x * x}) : outer({x, x * x});
    const Tensor slope = grad(sum(outputs[0] * outputs[1]), {x}, {.create_graph = true})[0];
    return grad(sum(square(slope)) + sum(outputs[1]), {x, weight});
  };
  check_agreement(results(true), results(false), 0);
  CHECK_FALSE(weight.grad().defined());
}

TEST_CASE("a checkpointed block may have one tensor as its input and as its residual") {
  const Tensor x = float_pattern({2, 3, 4, 4}, 0).set_requires_grad();
  const ChainStage stage{float_pattern({3, 3, 3, 3}, 1), {.padding = 1}, {}, ChainActivation::relu};
  const auto gradient_of = [&](const Tensor& y) { return grad(sum(square(y)), {x}); };
  const Tensors expected = gradient_of(conv_chain(x, {stage}, x));
  check_agreement(
      gradient_of(checkpoint(
          [&](const Tensors& y) { return Tensors{conv_chain(y[0], {stage}, y[1])}; }, {x, x})[0]),
      expected, 0);
  check_agreement(
      gradient_of(checkpoint([&](const Tensor& y) { return conv_chain(y, {stage}, x); }, x)),
      expected, 0);
}

TEST_CASE(
    "a checkpointed module may be called twice before the backward pass, but not change its mode") {
  const nn::ModulePtr norm = nn::batch_norm({3});
  const Tensor x = float_pattern({2, 3, 4, 4}, 0);
  const Program program = trace([&](const Tensor& y) { return (*norm)(y); }, x);
  const auto loss = [&] {
    return sum(exp(checkpoint([&](const Tensor& y) { return (*norm)(y); }, x)));
  };
  (loss() + loss() + sum(checkpoint([&](const Tensor& y) { return program(y); }, x))).backward();
  CHECK(norm->state_dict().at("num_batches_tracked").item() == 3);

  const Tensor last = loss();
  norm->eval();
  CHECK_FAILS(last.backward(), "other operations", "mode");
}

TEST_CASE("a checkpoint refuses to recompute from what has changed") {
  const Tensor x = ones({2});
  const Tensor bias = ones({2}).set_requires_grad();
  const Tensor frozen = ones({2});
  int64_t rows = 1;
  bool takes_sine = true;
  int recomputations = 0;
  const Tensor loss = sum(checkpoint(
      [&](const Tensor& y) {
        recomputations += static_cast<int>(is_recomputing());
        const Tensor total = expand(y + frozen + bias, {rows, 2});
        return takes_sine ? sin(total) : cos(total);
      },
      x));
  SUBCASE("an input") {
    x += 1;
    CHECK_FAILS(loss.backward(), "changed in place");
  }
  SUBCASE("a parameter") {
    bias.detach() += 1;
    CHECK_FAILS(loss.backward(), "changed in place");
  }
  SUBCASE("a tensor without a gradient") {
    frozen += 1;
    CHECK_FAILS(loss.backward(), "changed in place");
  }
  SUBCASE("a size") {
    rows = 1000;
    CHECK_FAILS(loss.backward(), "other operations");
  }
  SUBCASE("the function") {
    takes_sine = false;
    CHECK_FAILS(loss.backward(), "checkpoint", "other operations");
  }
  SUBCASE("nothing") {
    loss.backward();
    CHECK(recomputations == 1);
    CHECK_FAILS(loss.backward(), "retain_graph");
  }
  CHECK_FALSE(is_recomputing());
}

}  // namespace
}  // namespace stretto::testing
