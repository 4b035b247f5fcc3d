#include "stretto/kernels/check.h"

#include <cmath>

#include "testing/checks.h"
#include "workshop/wrapped.h"

namespace stretto::testing {
namespace {

using kernels::Plugin;
using kernels::Unary;

std::string verdicts_on(void (*define)(Plugin&), const kernels::CheckOptions& options = {}) {
  const Plugin plugin(define);
  std::string text;
  for (const kernels::Verdict& verdict : kernels::check_plugins(options))
    text += to_string(verdict) + "\n";
  return text;
}

template <auto Spoil>
void add_spoiled_gelu(Plugin& plugin) {
  plugin.add<Unary>(DeviceType::cpu, wrapped<Unary>("mine", is_float_gelu, Spoil));
}

void spoil_nothing(const Unary& /*k*/) {}
void spoil_one_element(const Unary& k) {
  if (k.output.dim() == 2) fill_(slice(k.output, 1, 4, 5), 9);
}
void spoil_with_nan(const Unary& k) { fill_(select(k.output, -1, 6), NAN); }
void spoil_slightly(const Unary& k) { k.output *= 1.0002; }
void spoil_by_throwing(const Unary& /*k*/) { throw std::runtime_error("out of tea"); }

/// 3x², with the factor as given.
kernels::OpCase cube_with_slope(double factor) {
  return {"cube(a, b)",
          {{.shape = {2}, .role = kernels::OpCase::Role::constant},
           {.shape = {2, 3}, .low = 1, .high = 2}},
          [factor](kernels::OpCase::Args x) {
            const Tensor value = x[1].detach();
            return record("cube", {x[1]}, value * value * value,
                          [=](const Tensor& grad, const BackwardContext&) {
                            return Gradients{grad * factor * square(value)};
                          });
          }};
}

}  // namespace

TEST_CASE("a right kernel passes on the cases that launch it") {
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_nothing>), "mine for unary: right on 2 cases");
  CHECK(verdicts_on(add_spoiled_gelu<spoil_nothing>, {.filter = "conv"}).empty());
}

TEST_CASE("a wrong kernel is reported with the case and the worst element") {
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_one_element>), "mine for unary: WRONG",
                 "F.gelu(a) on [1, 7]", "the output has 9 at [0, 4], where the reference has");
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_with_nan>), "WRONG", "nan at [0, 6]");
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_by_throwing>), "WRONG", "F.gelu(a)",
                 "out of tea");
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_slightly>), "WRONG", "0.0002", "1e-05 allowed");
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_slightly>, {.tolerance = 1e-3}),
                 "right on 2 cases");
}

TEST_CASE("a kernel that ignores strides, or is wrong in float64 as well, is caught") {
  CHECK_MENTIONS(verdicts_on([](Plugin& plugin) {
                   plugin.add<Unary>(DeviceType::cpu,
                                     {"flat", is_float_gelu, [](const Unary& k, Stream) {
                                        auto* y = k.output.mutable_data<float>();
                                        const auto* begin = k.input.data<float>();
                                        std::transform(
                                            begin, begin + k.input.numel(), y, [](float x) {
                                              return x * std::erfc(-x / std::sqrt(2.0F)) / 2;
                                            });
                                      }});
                 }),
                 "WRONG", "strided");
  CHECK_MENTIONS(verdicts_on([](Plugin& plugin) {
                   const auto is_exp = [](const Unary& k) { return k.op == kernels::UnaryOp::exp; };
                   plugin.add<Unary>(DeviceType::cpu,
                                     wrapped<Unary>("greedy", is_exp, spoil_slightly));
                 }),
                 "greedy for unary: WRONG");
}

TEST_CASE("each kernel is judged alone, and a wrong gradient names its input") {
  const std::string text = verdicts_on([](Plugin& plugin) {
    const auto is_float = [](const auto& k) {
      return k.input.dtype() == DType::float32 && k.input.size(1) == 17;
    };
    plugin.add<kernels::Conv2d>(DeviceType::cpu, wrapped<kernels::Conv2d>("mine", is_float));
    plugin.add<kernels::Conv2dBackward>(
        DeviceType::cpu, wrapped<kernels::Conv2dBackward>("mine", is_float, [](const auto& k) {
          if (k.grad_weight.defined()) k.grad_weight *= 2;
        }));
  });
  CHECK_MENTIONS(text, "mine for conv2d: right", "mine for conv2d_backward: WRONG",
                 "the gradient of b has");
}

TEST_CASE("a kernel that no case launches does not pass, until it is given one") {
  constexpr auto add_picky = [](Plugin& plugin) {
    const auto claims = [](const Unary& k) { return is_float_gelu(k) && k.input.numel() == 77; };
    plugin.add<Unary>(DeviceType::cpu, wrapped<Unary>("picky", claims));
  };
  CHECK_MENTIONS(verdicts_on(add_picky), "picky for unary: NOT CHECKED", "add_case");
  const Plugin cases([](Plugin& plugin) {
    plugin.add_case({"gelu(a)", {{{7, 11}}}, [](kernels::OpCase::Args x) { return gelu(x[0]); }});
  });
  CHECK_MENTIONS(verdicts_on(add_picky), "picky for unary: right on 1 case,");
}

TEST_CASE("a new operation's gradient is checked against finite differences") {
  CHECK(kernels::check(cube_with_slope(3)).passed());
  CHECK(kernels::check(cube_with_slope(3), {.dtype = DType::bfloat16}).passed());
  CHECK_MENTIONS(to_string(kernels::check(cube_with_slope(3.001))), "WRONG",
                 "the gradient of b at [", "finite differences give");
  const kernels::OpCase untaped{
      "cut(a)", {{{3}}}, [](kernels::OpCase::Args x) { return x[0].detach() * 2; }};
  CHECK_MENTIONS(to_string(kernels::check(untaped)), "WRONG", "no gradient");
}

TEST_CASE("a filter that names a case takes in the kernels that it launches") {
  const Plugin cases([](Plugin& plugin) {
    plugin.add_case({"gelu(a)", {{{2, 9}}}, [](kernels::OpCase::Args x) { return gelu(x[0]); }});
  });
  CHECK_MENTIONS(verdicts_on(add_spoiled_gelu<spoil_slightly>, {.filter = "gelu"}),
                 "mine for unary: WRONG");
}

TEST_CASE("a small gradient is checked as strictly as a large one") {
  const auto mean_square_with = [](double factor) {
    return kernels::check({"mean_square(a)", {{{200, 1000}}}, [factor](kernels::OpCase::Args x) {
                             const Tensor value = x[0].detach();
                             return record("mean_square", {x[0]}, mean(square(value)),
                                           [=](const Tensor& grad, const BackwardContext&) {
                                             return Gradients{grad * value * (factor / 200'000)};
                                           });
                           }});
  };
  CHECK(mean_square_with(2).passed());
  CHECK_MENTIONS(to_string(mean_square_with(2.01)), "WRONG", "along itself");
}

TEST_CASE("infinities that the reference has too are no fault") {
  CHECK(kernels::check({"masked(a)",
                        {{{3, 7}}},
                        [](kernels::OpCase::Args x) {
                          return where(x[0] > 0, x[0], full_like(x[0], -INFINITY));
                        }})
            .passed());
}

TEST_CASE("a softmax that overflows on large logits is caught") {
  CHECK_MENTIONS(verdicts_on([](Plugin& plugin) {
                   using kernels::Softmax;
                   plugin.add<Softmax>(DeviceType::cpu,
                                       wrapped<Softmax>(
                                           "naive", [](const Softmax& k) { return !k.log; },
                                           [](const Softmax& k) {
                                             const Tensor powers = exp(k.input.detach());
                                             copy_(k.output, powers / sum(powers, {k.dim}, true));
                                           }));
                 }),
                 "WRONG", "a.softmax(-1) on [3, 40]", "nan");
}

}  // namespace stretto::testing
