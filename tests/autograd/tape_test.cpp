#include <thread>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

Tensor variable(std::initializer_list<float> values) { return tensor(values).set_requires_grad(); }

Tensor cube(const Tensor& x) {
  const Tensor value = x.detach();
  return record("cube", {x}, value * value * value,
                [saved = SavedTensor(x)](const Tensor& grad, const BackwardContext&) {
                  return Gradients{grad * 3 * square(saved.get())};
                });
}

}  // namespace

TEST_CASE("gradients add up over branches and over passes, until they are cleared") {
  const Tensor x = variable({1, 2});
  const Tensor y = x * 3;
  sum(y * y + y).backward();
  CHECK(x.grad().to_vector() == Floats{21, 39});
  sum(x).backward();
  CHECK(x.grad().to_vector() == Floats{22, 40});
  x.clear_grad();
  CHECK(!x.grad().defined());
}

TEST_CASE("two leaves that get the same gradient do not share its memory") {
  const Tensor a = variable({1});
  const Tensor b = variable({1});
  sum(a + b).backward();
  a.grad() *= 5;
  CHECK(b.grad().item() == 1);
}

TEST_CASE("detach and NoGrad cut the tape, and NoGrad belongs to one thread") {
  const Tensor x = variable({2});
  (x * x.detach()).backward();
  CHECK(x.grad().item() == 2);
  const NoGrad no_grad;
  CHECK_FAILS((x * x).backward(), "has no gradient");
  bool recorded_elsewhere = false;
  std::thread([&] { recorded_elsewhere = (x * x).requires_grad(); }).join();
  CHECK(recorded_elsewhere);
}

TEST_CASE("a user-defined function takes part like any other") {
  const Tensor x = variable({2, -1});
  sum(cube(x) * 2).backward();
  CHECK(x.grad().to_vector() == Floats{24, 6});

  const auto returning = [&](const Gradients& gradients) {
    return sum(record("mine", {x}, x.detach(),
                      [=](const Tensor&, const BackwardContext&) { return gradients; }));
  };
  CHECK_FAILS(returning({}).backward(), "mine", "0 gradients for 1 inputs");
  CHECK_FAILS(returning({ones({3})}).backward(), "mine", "[3]", "[2]");
  CHECK_FAILS(sum(record("opaque", {x}, x.detach(), nullptr)).backward(), "opaque", "no gradient");
}

TEST_CASE("a change in place since the forward pass is an error") {
  const Tensor weight = variable({1, 2});
  const Tensor input = tensor({3.0F, 4.0F});
  const Tensor hidden = exp(weight);
  const Tensor loss = sum(hidden * input);
  SUBCASE("to an input") { input += 1; }
  SUBCASE("through a view") { fill_(slice(input, 0, 1, 2), 0); }
  SUBCASE("through a pointer") { *input.mutable_data<float>() = 0; }
  SUBCASE("to a saved output") { hidden.detach() *= 2; }
  CHECK_FAILS(loss.backward(), "backward of", "changed in place", "[2]");
}

TEST_CASE("a change in place to what a fused chain saved is an error") {
  const Tensor images = float_pattern({2, 3, 4, 4}, 0);
  const Tensor packed = contiguous(images, Layout::channels_last);
  const Tensor weight = float_pattern({3, 3, 3, 3}, 1).set_requires_grad();
  const Tensor output =
      conv_chain(packed, {{weight, {.padding = 1}, {}, ChainActivation::relu}}, packed);
  SUBCASE("the input") { packed += 1; }
  SUBCASE("the weight") { weight.detach() += 1; }
  SUBCASE("the output") { output.detach() += 1; }
  CHECK_FAILS(sum(output).backward(), "conv_chain", "changed in place");
}

TEST_CASE("a change in place that no gradient depends on is allowed") {
  const Tensor x = variable({1});
  const Tensor offset = tensor({5.0F});
  const Tensor y = (x + offset) * 2;
  offset += 1;
  y.backward();
  CHECK(x.grad().item() == 2);
}

TEST_CASE("in-place operations refuse what they could not differentiate") {
  const Tensor x = variable({1});
  CHECK_FAILS(x += 1, "+=", "NoGrad");
  CHECK_FAILS(copy_(zeros({1}), x), "copy_", "NoGrad");
  const NoGrad no_grad;
  x -= 3;
  CHECK(x.item() == -2);
}

TEST_CASE("a second backward pass needs retain_graph") {
  const Tensor x = float_pattern({2, 3, 4, 4}, 0).set_requires_grad();
  const Tensor loss = sum(conv_chain(
      x, {{float_pattern({3, 3, 3, 3}, 1), {.padding = 1}, {}, ChainActivation::relu}}, x));
  loss.backward({.retain_graph = true});
  const Tensor once = clone(x.grad());
  loss.backward();
  CHECK(relative_error(x.grad(), once * 2) == 0);
  CHECK_FAILS(loss.backward(), "retain_graph");
  CHECK_FAILS((x * 2).backward(), "needs a gradient", "[2, 3, 4, 4]");
}

TEST_CASE("activations are released as the backward pass goes by them") {
  constexpr int64_t layers = 20;
  const Tensor x = full({4, 4, 32, 32}, 0.1).set_requires_grad();
  const int64_t activation_bytes = x.numel() * 4;
  int64_t held_at_first_layer = 0;
  const int64_t before = memory_stats().allocated_bytes;
  Tensor value = record("probe", {x}, x, [&](const Tensor& grad, const BackwardContext&) {
    held_at_first_layer = memory_stats().allocated_bytes - before;
    return Gradients{grad};
  });
  for (int64_t i = 0; i < layers; ++i) value = tanh(value);
  const ChainStage stage{float_pattern({4, 4, 3, 3}, 1), {.padding = 1}, {}, ChainActivation::relu};
  value = sum(conv_chain(value, std::vector(layers, stage)));
  CHECK(memory_stats().allocated_bytes - before > 2 * layers * activation_bytes);
  value.backward();
  CHECK(held_at_first_layer < 2 * activation_bytes);
}

TEST_CASE("a very long tape is walked and destroyed without recursion") {
  const Tensor x = variable({0});
  Tensor value = x;
  for (int i = 0; i < 100'000; ++i) value = value + x;
  value.backward();
  CHECK(x.grad().item() == 100'001);
}

TEST_CASE("gradients return to their input's type") {
  const Tensor x = variable({1, 2});
  sum(x * tensor({0.5, 0.25})).backward();
  CHECK(x.grad().dtype() == DType::float32);
  CHECK(x.grad().to_vector() == Floats{0.5, 0.25});
  CHECK_FAILS(arange(3).set_requires_grad(), "int64");
}

}  // namespace stretto::testing
