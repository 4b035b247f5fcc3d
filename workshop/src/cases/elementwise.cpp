#include <utility>

#include "cases/cases.h"

namespace stretto::kernels {
namespace {

void add_functions(OpCases& cases) {
  struct Function {
    const char* torch;
    Tensor (*run)(const Tensor&);
    double low = -3;
  };
  const std::vector<Function> functions{
      {"-a", negate},
      {"a.abs()", abs},
      {"a.sign()", sign},
      {"a.floor()", floor},
      {"a.ceil()", ceil},
      {"a.round()", round},
      {"a.relu()", relu},
      {"a.exp()", exp},
      {"a.expm1()", expm1},
      {"a.log()", log, 0.1},
      {"a.log1p()", log1p, -0.5},
      {"a.sqrt()", sqrt, 0.1},
      {"a.rsqrt()", rsqrt, 0.1},
      {"a.sin()", sin},
      {"a.cos()", cos},
      {"a.atan()", atan},
      {"a.tanh()", tanh},
      {"a.erf()", erf},
      {"a.sigmoid()", sigmoid},
      {"F.gelu(a)", gelu},
      {"F.silu(a)", silu},
      {"F.softplus(a)", softplus},
      {"a.log2()", log2, 0.1},
      {"F.relu6(a * 4)", [](X a) { return relu6(a * 4); }},
      // PyTorch's own hardsigmoid has only float32's digits in its gradient.
      {"F.relu6(a * 2 + 3) / 6", [](X a) { return hardsigmoid(a * 2); }},
      {"F.hardswish(a * 2)", [](X a) { return hardswish(a * 2); }},
      {"F.gelu(a, approximate='tanh')", gelu_tanh},
      {"F.leaky_relu(a)", leaky_relu},
      {"F.elu(a)", elu},
      {"F.logsigmoid(a)", logsigmoid},
      {"a.square()", square},
      {"a.clone()", clone},
  };
  for (const Function& function : functions) {
    for (const Shape& shape : {Shape{1, 7}, Shape{3, 5, 3, 7}}) {
      cases.push_back({function.torch, {{shape, function.low, 3}}, [run = function.run](Args x) {
                         return run(x[0]);
                       }});
    }
  }
  cases.push_back(
      {"a.clamp(-0.5, 0.25)", {{{3, 11}}}, [](Args x) { return clamp(x[0], -0.5, 0.25); }});
  cases.push_back({"a.clamp(max=0.25)", {{{1, 11}}}, [](Args x) { return clamp(x[0], {}, 0.25); }});
}

void add_binary_functions(OpCases& cases) {
  const CaseList add(cases);
  const Input values{{3, 7}, -3, 3};
  const Input divisors = integers({7}, 2, 5);
  const Input digits = integers({3, 7}, -9, 9);
  add("torch.atan2(a, b)", values, Input{{7}}, [](X a, X b) { return atan2(a, b); });
  add("F.elu(a, 0.5) + F.leaky_relu(a, 0.25)", values,
      [](X a) { return elu(a, 0.5) + leaky_relu(a, 0.25); });
  add("F.glu(a, 1)", Input{{3, 6, 2}}, [](X a) { return glu(a, 1); });
  add("a % b", values, Input{{7}, 0.5, 2}, [](X a, X b) { return a % b; });
  add("a % -0.75 + a.detach() // 0.5", values,
      [](X a) { return a % -0.75 + floor_divide(a.detach(), 0.5); });
  add("a % b * 100 + a % -b", digits, divisors, [](X a, X b) { return a % b * 100 + a % -b; });
  add("a // b * 100 + a // -b", digits, divisors,
      [](X a, X b) { return floor_divide(a, b) * 100 + floor_divide(a, -b); });
  add("a ** b + a ** -b", digits, divisors, [](X a, X b) { return pow(a, b) + pow(a, -b); });
  add("(a > 0) & ~(b > 2) | (a > 5) ^ (b > 3)", digits, divisors,
      [](X a, X b) { return ((a > 0) & ~(b > 2)) | ((a > 5) ^ (b > 3)); });
  add("(a & b) * 400 + (a | 5) * 20 + (a ^ (b > 2)) - ~a", digits, divisors,
      [](X a, X b) { return (a & b) * 400 + (a | 5) * 20 + (a ^ (b > 2)) - ~a; });
  add("a.nan_to_num(1, 2, 3)", values, [](X a) { return nan_to_num(a, 1, 2, 3); });
  add("a.isnan() * 2 + a.isinf()", values, [](X a) { return isnan(a) * 2 + isinf(a); });
}

void add_arithmetic(OpCases& cases) {
  const std::vector<std::pair<const char*, Tensor (*)(const Operand&, const Operand&)>> operations{
      {"a + b", operator+ },
       {"a - b", operator- },
        {"a * b", operator* },
         {"a / b", operator/ }, {"a ** b", pow}, {"torch.maximum(a, b)", maximum},
          {"torch.minimum(a, b)", minimum},
          {"a < b", operator<},
           {"a <= b", operator<= },
            {"a > b", operator> },
             {
                 "a >= b",
                 operator>= },
            };
  const std::vector<std::pair<Shape, Shape>> shapes{
      {{1, 7}, {1, 7}}, {{3, 5, 3, 7}, {5, 1, 1}}, {{5, 1}, {3, 1, 7}}, {{}, {3, 3}}};
  for (const auto& [torch, run] : operations) {
    for (const auto& [a, b] : shapes) {
      cases.push_back(
          {torch, {{a, 0.5, 2}, {b, 0.5, 2}}, [run = run](Args x) { return run(x[0], x[1]); }});
    }
  }
  cases.push_back({"a * b", {{{191, 263}}, {{263}}}, [](Args x) { return x[0] * x[1]; }});
  cases.push_back({"(2 - a) * 0.3 + 1 / a", {{{3, 5}, 0.5, 1}}, [](Args x) {
                     return (2 - x[0]) * 0.3 + 1 / x[0];
                   }});
  cases.push_back(
      {"a ** 3 + 2 ** a", {{{3, 5}}}, [](Args x) { return pow(x[0], 3) + pow(2, x[0]); }});
}

void add_logic(OpCases& cases) {
  const std::vector<Input> digits{{{3, 7}, 0, 3, Role::index}, {{7}, 0, 3, Role::index}};
  cases.push_back({"a == b", digits, [](Args x) { return x[0] == x[1]; }});
  cases.push_back({"a != b", digits, [](Args x) { return x[0] != x[1]; }});
  cases.push_back({"a <= b", digits, [](Args x) { return x[0] <= x[1]; }});
  cases.push_back(
      {"a * b - 2 * abs(-a)", digits, [](Args x) { return x[0] * x[1] - 2 * abs(-x[0]); }});
  cases.push_back(
      {"torch.logical_and(a, b)", digits, [](Args x) { return logical_and(x[0], x[1]); }});
  cases.push_back(
      {"torch.logical_or(a, b)", digits, [](Args x) { return logical_or(x[0], x[1]); }});
  cases.push_back(
      {"torch.logical_not(a * b)", digits, [](Args x) { return logical_not(x[0] * x[1]); }});
  cases.push_back({"(a / b).isfinite()", digits, [](Args x) { return isfinite(x[0] / x[1]); }});
  cases.push_back({"torch.where(a > 0, b, c)",
                   {{{5, 1}, 0, 2, Role::index}, {{3, 5, 7}}, {{7}}},
                   [](Args x) { return where(x[0] > 0, x[1], x[2]); }});
  cases.push_back({"torch.where(a > 0, a, 0.5)", {{{1, 9}}}, [](Args x) {
                     return where(x[0] > 0, x[0], 0.5);
                   }});
}

void add_losses(OpCases& cases) {
  for (const auto& [name, kind] : {std::pair("'mean'", Reduction::mean),
                                   {"'sum'", Reduction::sum},
                                   {"'none'", Reduction::none}}) {
    const std::string rest = std::string("(a, b, reduction=") + name;
    const Reduction how = kind;
    for (const int64_t batch : {1, 5}) {
      const Input logits{{batch, 7}, -4, 4};
      const Input shares{{batch, 7}, 0.05, 0.95};
      const auto entropy = [how](Args x) { return cross_entropy(x[0], x[1], {.reduction = how}); };
      cases.push_back(
          {"F.cross_entropy" + rest + ")", {logits, {{batch}, 0, 7, Role::index}}, entropy});
      cases.push_back({"F.cross_entropy" + rest + ")", {logits, shares}, entropy});
      cases.push_back({"F.mse_loss" + rest + ")", {logits, shares}, [how](Args x) {
                         return mse_loss(x[0], x[1], how);
                       }});
      cases.push_back({"F.binary_cross_entropy" + rest + ")", {shares, shares}, [how](Args x) {
                         return binary_cross_entropy(x[0], x[1], how);
                       }});
      cases.push_back(
          {"F.binary_cross_entropy_with_logits" + rest + ")", {logits, shares}, [how](Args x) {
             return binary_cross_entropy_with_logits(x[0], x[1], how);
           }});
    }
    cases.push_back({"F.cross_entropy" + rest + ", ignore_index=1)",
                     {{{2, 3, 5, 3}}, {{2, 5, 3}, 0, 3, Role::index}},
                     [how](Args x) {
                       return cross_entropy(x[0], x[1], {.reduction = how, .ignore_index = 1});
                     }});
  }
  cases.push_back({"F.cross_entropy(a, b)", {{{2, 3, 5}}, {{2, 3, 5}, 0, 1}}, [](Args x) {
                     return cross_entropy(x[0], x[1]);
                   }});
}

}  // namespace

void add_elementwise_cases(OpCases& cases) {
  add_functions(cases);
  add_binary_functions(cases);
  add_arithmetic(cases);
  add_logic(cases);
  add_losses(cases);
}

}  // namespace stretto::kernels
