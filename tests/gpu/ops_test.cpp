#include <algorithm>
#include <cmath>
#include <optional>

#include "autograd/unusual_inputs.h"
#include "core/check.h"
#include "core/kernels/narrow_matmul.h"
#include "core/kernels/packed.h"
#include "core/kernels/peak.h"
#include "gpu/gpu.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/recurrence.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// Shapes that matter to a GPU alone: whole and ragged vectors, and lines of several blocks.
OpCases gpu_cases() {
  OpCases cases;
  const auto add = [&](const char* name, const Input& input, Tensor (*run)(const Tensor&)) {
    cases.push_back({name, {input}, [run](Args x) { return run(x[0]); }});
  };
  using X = const Tensor&;
  for (const Shape& shape : {Shape{4099}, Shape{5, 1000}, Shape{3000, 3}, Shape{2, 4500}}) {
    add("elementwise", {shape}, [](X a) { return where(a > 0, sigmoid(a) * a, -a); });
    add("sum", {shape, 0, 1}, [](X a) { return sum(a, 0); });
    add("mean", {shape, 0, 1}, [](X a) { return mean(a, -1); });
    add("argmax of ties", {shape, 0, 50, Role::index}, [](X a) { return argmax(a, -1); });
    add("softmax", {shape, -2, 2}, [](X a) { return log_softmax(a, 0) + log_softmax(a, -1); });
    add("argsort", {shape, -900, 900, Role::index}, [](X a) { return argsort(a, -1, true); });
    add("cumsum", {shape, 0, 1}, [](X a) { return cumsum(a, -1); });
    add("an unaligned view", {shape}, [](X a) { return slice(a, -1, 1, 9999) * 3; });
  }
  cases.push_back({"cross_entropy", {{{3, 2500}, -4, 4}, {{3}, 0, 2500, Role::index}}, [](Args x) {
                     return cross_entropy(x[0], x[1]);
                   }});
  cases.push_back(
      {"broadcast channels", {{{3, 16, 5, 4}}, {{16, 1, 1}}}, [](Args x) { return x[0] * x[1]; }});
  cases.push_back({"an unaligned product", {{{3, 9, 8}}, {{3, 8, 8}}}, [](Args x) {
                     return matmul(slice(x[0], 2, 1, 8), slice(x[1], 1, 1, 8));
                   }});
  cases.push_back({"a product with an unaligned bias", {{{3, 8}}, {{8, 8}}, {{9}}}, [](Args x) {
                     return linear(x[0], x[1], slice(x[2], 0, 1, 9));
                   }});
  cases.push_back(
      {"an unaligned convolution", {{{513}}, {{8, 8, 1, 1}}}, [](Args x) {
         return conv2d(permute(reshape(slice(x[0], 0, 1, 513), {1, 8, 8, 8}), {0, 3, 1, 2}), x[1]);
       }});
  for (const Shape& shape : {Shape{5, 8, 31, 29}, Shape{2, 72, 11, 9}, Shape{3, 2088, 2, 2}}) {
    const Input channel{{shape[1]}, 0.5, 1.5};
    cases.push_back({"batch_norm", {{shape, -1, 3}, channel, channel}, [](Args x) {
                       return batch_norm(x[0], {.weight = x[1], .bias = x[2]});
                     }});
    add("max_pool2d", {shape},
        [](X a) { return max_pool2d(a, {.kernel_size = 3, .stride = 2, .padding = 1}); });
    add("adaptive_avg_pool2d", {shape}, [](X a) { return adaptive_avg_pool2d(a, 1); });
  }
  cases.push_back({"layer_norm of many rows", {{{2500, 4}}, {{4}}, {{4}}}, [](Args x) {
                     return layer_norm(x[0], {x[1], x[2]});
                   }});
  cases.push_back({"unaligned layer_norm", {{{25}}}, [](Args x) {
                     return layer_norm(reshape(slice(x[0], 0, 1, 25), {3, 8}));
                   }});
  const auto add_attention = [&](const Shape& shape) {
    cases.push_back({"attend in several blocks", {{shape}, {shape}, {shape}}, [](Args x) {
                       return attention(x[0], x[1], x[2], {.causal = true});
                     }});
  };
  add_attention({1, 261, 1, 3});
  if (is_emulated()) return cases;

  add_attention({4, 300, 12, 64});
  add_attention({2, 77, 2, 256});
  const Input heads{{4, 128, 12, 64}};
  cases.push_back({"attend with cuDNN",
                   {heads, heads, heads, {{4}, 0, 129, Role::index}},
                   [](Args x) { return attention(x[0], x[1], x[2], {.key_lengths = x[3]}); }});

  // A real card picks other engines, and fills far more blocks, at the sizes of real training.
  for (const auto& [width, side] : {std::pair<int64_t, int64_t>(16, 32), {64, 8}}) {
    const Input images{{64, width, side, side}};
    const Input filters{{width, width, 3, 3}, -0.1, 0.1};
    cases.push_back({"a large convolution", {images, filters}, [](Args x) {
                       return conv2d(x[0], x[1], {}, {.padding = 1});
                     }});
    cases.push_back({"a large batch_norm", {images}, [](Args x) { return batch_norm(x[0], {}); }});
  }
  add("a large mean", {{1 << 22}, 0, 1}, [](X a) { return mean(a * 1024); });
  cases.push_back({"a large product", {{{256, 512}}, {{384, 512}}, {{384}}}, [](Args x) {
                     return linear(x[0], x[1], x[2]);
                   }});
  return cases;
}

/// Calls `check(op, values)` for each case. One that throws does not stop the others.
void for_each_case(const std::function<void(const OpCase&, Tensors)>& check) {
  static const OpCases own = gpu_cases();
  for (const OpCases* cases : {&builtin_cases(), &own}) {
    for (const OpCase& op : *cases) {
      INFO(op.name());
      CHECK_NOTHROW(check(op, op.make_inputs()));
    }
  }
}

/// A gradient may be a difference of larger numbers, so it is held to the CPU's in the same type,
/// which rounds at the same places. A ReLU's input that rounds across 0 changes its gradient
/// whole, and the share that do is about one rounding, so there the error is its square root.
void check_rounded(const OpCase& op, const Tensors& actual, const Tensors& expected,
                   double rounding) {
  const bool has_kinks = op.expression.find("stage(") != std::string::npos ||
                         op.expression.find(".relu(), b") != std::string::npos;
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK(relative_error(actual[i], expected[i]) <=
          4 * (i > 0 && has_kinks ? std::sqrt(rounding) : rounding));
  }
}

/// In 16 bits cuDNN draws a mask of its own, which ops_attention_test.cpp checks.
bool drops_attention(const OpCase& op) { return op.expression.starts_with("attend_dropping"); }

void check_narrow(DType dtype, double rounding) {
  for_each_case([&](const OpCase& op, Tensors values) {
    if (drops_attention(op)) return;
    for (Tensor& value : values) value = as_type(value, dtype);
    const Tensors results = evaluate(op, values, dtype, channels_last, gpu);
    CHECK(relative_error(results[0], evaluate(op, values, DType::float64)[0]) <= 4 * rounding);
    check_rounded(op, results, evaluate(op, values, dtype, channels_last), rounding);
  });
}

/// Only products depend on tf32, and only they narrow under autocast.
bool has_product(const OpCase& op) {
  return std::ranges::any_of(
      std::array{"conv", "stage(", " @ ", "linear(", "product", "attend", "einsum"},
      [&](const char* word) { return op.expression.find(word) != std::string::npos; });
}

}  // namespace

TEST_CASE("every kernel that the CPU has is on the GPU") {
  Strings expected = backend_for(Device::cpu()).kernels().kernel_names();
  std::erase(expected, kernels::FusedConv2d::name);  // These eight are optional.
  std::erase(expected, kernels::LstmSteps::name);
  std::erase(expected, kernels::LstmStepsBackward::name);
  std::erase(expected, MultiplyAdds::name);
  std::erase(expected, kernels::MatmulAdd::name);
  std::erase(expected, NarrowMatmul::name);
  std::erase(expected, PackedLinear::name);
  std::erase(expected, PackedConv2d::name);
  std::erase(expected, kernels::FusedConv2dBackward::name);
  CHECK(expected.size() > 25);
  CHECK(std::ranges::includes(backend_for(gpu).kernels().kernel_names(), expected));
}

TEST_CASE("ops in float32") {
  for_each_case([](const OpCase& op, const Tensors& values) {
    const Tensors expected = evaluate(op, values, DType::float64);
    for (const Arrange arrange : {as_given, channels_last, scattered}) {
      check_agreement(evaluate(op, values, DType::float32, arrange, gpu), expected, 1e-5);
    }
  });
}

TEST_CASE("ops in float64 with deterministic kernels") {
  const KernelPolicyScope policy({.deterministic = true});
  for_each_case([](const OpCase& op, const Tensors& values) {
    check_agreement(evaluate(op, values, DType::float64, channels_last, gpu),
                    evaluate(op, values, DType::float64), 1e-12);
  });
}

TEST_CASE("ops on NaNs, infinities, integers and empty tensors") {
  for_each_unusual_case([](const OpCase& op, size_t /*kind*/, const Tensors& inputs) {
    Tensor expected;
    message_of<Error>([&] { expected = evaluate(op, inputs, DType::float64)[0]; });
    if (!expected.defined()) return;
    CHECK(relative_error(marked(evaluate(op, inputs, DType::float32, as_given, gpu)[0]),
                         marked(expected)) <= 1e-5);
  });
}

TEST_CASE("ops in float16") { check_narrow(DType::float16, 0x1p-11); }
TEST_CASE("ops in bfloat16") { check_narrow(DType::bfloat16, 0x1p-8); }

TEST_CASE("products with tf32 and under autocast") {
  const KernelPolicyScope policy({.tf32 = true});
  for (const auto& [dtype, rounding] : {std::pair<std::optional<DType>, double>({}, 0x1p-10),
                                        {DType::float16, 0x1p-11},
                                        {DType::bfloat16, 0x1p-8}}) {
    const Autocast autocast(dtype);
    for_each_case([rounding = rounding](const OpCase& op, const Tensors& values) {
      if (!has_product(op) || drops_attention(op)) return;
      check_rounded(op, evaluate(op, values, DType::float32, as_given, gpu),
                    evaluate(op, values, DType::float32), rounding);
    });
  }
}

}  // namespace stretto::testing
