#include <cmath>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

Tensor leaf(std::initializer_list<float> values) { return tensor(values).set_requires_grad(); }

TEST_CASE("grad gives the gradients of leaves and of computed tensors, and touches no grad()") {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({3, 4});
  const Tensor hidden = x * w;
  hidden.retain_grad();
  const Tensors gradients = grad(sum(hidden * hidden + x), {hidden, x, x});
  CHECK(gradients[0].to_vector() == Floats{6, 16});
  CHECK(gradients[1].to_vector() == Floats{19, 65});
  CHECK(gradients[2].to_vector() == Floats{19, 65});
  CHECK_FALSE((x.grad().defined() || w.grad().defined() || hidden.grad().defined() ||
               gradients[0].requires_grad()));
}

TEST_CASE("grad runs only the part of the tape that leads to its inputs") {
  const Tensor x = leaf({2});
  const Tensor w = leaf({3});
  const Tensor without_gradient = record("opaque", {w}, w.detach(), nullptr);
  const Tensor hidden = exp(x);
  CHECK(grad(hidden * without_gradient, {hidden})[0].item() == 3);
  CHECK(grad(hidden, {x})[0].item() == hidden.item());  // Nothing of it has been released.
  CHECK_FAILS(grad(hidden, {x}), "retain_graph");
}

TEST_CASE("each result of grad has memory of its own") {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({1, 2});
  const Tensor start = ones({2});
  for (const Tensors& gradients :
       {grad(a + b, {a, b}, {.gradient = start}), grad(sum(a + b), {a, b})}) {
    gradients[0] *= 5;
    CHECK(gradients[1].to_vector() == Floats{1, 1});
  }
  CHECK(start.to_vector() == Floats{1, 1});
  CHECK(grad(sum(a * tensor({0.5, 0.25})), {a})[0].dtype() == DType::float32);
}

TEST_CASE("grad tells an unused input from one whose gradient is zero") {
  const Tensor x = leaf({1, -1});
  const Tensor unused = leaf({1});
  CHECK_FAILS(grad(sum(x), {x, unused}), "input 1", "allow_unused");
  CHECK_FALSE(grad(sum(x), {x, unused}, {.allow_unused = true})[1].defined());
  const Tensor slope = grad(sum(relu(x)), {x}, {.create_graph = true})[0];
  CHECK(grad(sum(slope), {x})[0].to_vector() == Floats{0, 0});
  CHECK_FAILS(grad(sum(x), {ones({3})}), "input 0", "[3]", "no gradient");
  CHECK_FAILS(grad(ones({}), {x}), "the output", "no gradient");
  CHECK_FAILS(grad(x * 2, {x}), "needs a gradient", "[2]");
}

TEST_CASE("a hook sees the whole gradient of a pass once, and may replace it") {
  const Tensor x = leaf({1, 2});
  std::vector<Floats> seen;
  const GradientHookHandle watching =
      x.register_hook([&](const Tensor& gradient) { seen.push_back(gradient.to_vector()); });
  const auto run = [&] {
    const Tensor y = x * 3;
    y.register_hook([](const Tensor& gradient) { return gradient * 2; });
    y.register_hook([](const Tensor& gradient) { return gradient + 1; });
    y.retain_grad();
    sum(y * y + y + x).backward();
    return y.grad().to_vector();
  };
  CHECK(run() == Floats{15, 27});
  run();
  CHECK(seen == std::vector<Floats>{{46, 82}, {46, 82}});
  watching.remove();
  run();
  CHECK(seen.size() == 2);
  CHECK(x.grad().to_vector() == Floats{138, 246});
}

TEST_CASE("hooks take part in grad, and may remove themselves") {
  const Tensor x = leaf({1});
  GradientHookHandle once;
  once = x.register_hook([&](const Tensor& gradient) {
    once.remove();
    return -gradient;
  });
  CHECK(grad(x * 2, {x})[0].item() == -2);
  CHECK(grad(x * 2, {x})[0].item() == 2);

  x.register_hook([](const Tensor&) { return ones({3}); });
  CHECK_FAILS((x * 2).backward(), "hook", "[1]", "[3]");
  CHECK_FAILS(ones({2}).retain_grad(), "retain_grad", "no gradient");
  CHECK_FAILS(ones({2}).register_hook([](const Tensor&) {}), "register_hook", "no gradient");
}

/// The sine and the cosine at once.
struct SinCos {
  static constexpr const char* name = "sincos";
  static constexpr AutocastRule autocast = AutocastRule::widen;

  static std::vector<TensorSpec> infer(const Tensors& x) { return {spec_of(x[0]), spec_of(x[0])}; }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    Tensors results{sin(x[0]), cos(x[0])};
    context.keep_output(0, results[0]);
    context.keep_output(1, results[1]);
    return results;
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    Tensor total = zeros_like(context.output(0));
    if (grads[0].defined()) total = total + grads[0] * context.output(1);
    if (grads[1].defined()) total = total - grads[1] * context.output(0);
    return {total};
  }
};

TEST_CASE("a user's operation may have several outputs, each with its own gradient and hooks") {
  const Tensor x = tensor({0.5}).set_requires_grad();
  Tensors inputs{x};  // NOLINT(misc-const-correctness): std::apply would prefer this.
  const Tensors both = apply(SinCos(), inputs);
  both[1].retain_grad();
  const Tensor slope = grad(both[0], {x}, {.create_graph = true})[0];
  CHECK(slope.item() == std::cos(0.5));
  (3 * slope).backward();
  CHECK(x.grad().item() == -3 * std::sin(0.5));
  CHECK(both[1].grad().item() == 3);
  CHECK_FALSE(both[0].grad().defined());

  const Autocast autocast(DType::float16);
  CHECK(apply(SinCos(), {ones({1}, {DType::float16})})[1].dtype() == DType::float32);
}

struct Softsign {
  static constexpr const char* name = "softsign";
  Shape claimed;

  std::vector<Attribute> attributes() { return {{"claimed", claimed}}; }
  std::vector<TensorSpec> infer(const Tensors& x) const { return {spec_of(x[0], claimed)}; }
  static Tensors forward(const Tensors& x, const ForwardContext& /*context*/) {
    return decompose(x);
  }
  static Tensors decompose(const Tensors& x) { return {x[0] / (1 + abs(x[0]))}; }
};

TEST_CASE("a decomposition serves as the gradient, and forward must agree with infer") {
  const Tensor x = leaf({1, -3});
  sum(apply(Softsign{{2}}, {x})[0]).backward();
  CHECK(x.grad().to_vector() == Floats{0.25, 0.0625});
  CHECK_FAILS(apply(Softsign{{5}}, {x}), "softsign", "[2]", "infer", "[5]");
}

}  // namespace
}  // namespace stretto::testing
