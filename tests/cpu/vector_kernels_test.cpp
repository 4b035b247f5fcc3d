#include <cfloat>
#include <cmath>
#include <functional>
#include <string>

#include "autograd/evaluation.h"
#include "cpu/backend.h"
#include "stretto/core/random.h"
#include "stretto/nn/recurrent.h"
#include "stretto/program/compile.h"

namespace stretto::testing {
namespace {

void on_each_instruction_set(const std::function<void()>& check) {
  const std::string usual = cpu::instruction_set();
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    CAPTURE(instruction_set);
    cpu::use_instruction_set(instruction_set);
    check();
  }
  cpu::use_instruction_set(usual);
}

/// Every size of float32, of both signs, the usual ones densely, and the special values.
Tensor every_kind_of_float() {
  const Tensor sizes = concatenate(
      {pow(2, pattern({3000}, 0, -149, 128)), pattern({3000}, 1, 0, 12), pattern({1000}, 2, 0, 110),
       pattern({1000}, 3, 0, 40000), pow(2, arange(-149., 128., 1., {DType::float64})),
       tensor<double>({0, 3, 6, FLT_MAX, INFINITY, NAN})});
  return to(concatenate({sizes, -sizes}), DType::float32);
}

/// The worst error, as a multiple of the bound that docs/tensors.md states.
double worst_error(const Tensor& found, const Tensor& exact, const Tensor& slack) {
  const Tensor rounded = exact.to(DType::float32);
  const Tensor is_same = (found == rounded) | (found.isnan() & rounded.isnan());
  const Tensor error =
      (found.to(DType::float64) - exact).abs() / (4 * FLT_EPSILON * exact.abs() + slack);
  return nan_to_num(where(is_same, 0, error), INFINITY).max().item();
}

/// Compares float32 with float64, for each instruction set and with several threads.
void check_case(const OpCase& op, Arrange arrange = as_given) {
  INFO(op.name());
  const Tensors values = op.make_inputs();
  const Tensors expected = evaluate(op, values, DType::float64);
  on_each_instruction_set(
      [&] { check_agreement(evaluate(op, values, DType::float32, arrange), expected, 1e-5); });
  const ThreadCount threads(5);
  check_agreement(evaluate(op, values, DType::float32, arrange), expected, 1e-5);
}

}  // namespace

TEST_CASE("each function of one operand keeps its error bound over all of float32") {
  const Tensor x = every_kind_of_float();
  const Tensor wide = x.to(DType::float64);
  const auto check = [&](const std::string& name, Tensor (*function)(const Tensor&)) {
    CAPTURE(name);
    const bool is_periodic = name == "sin" || name == "cos";
    const bool has_tail = name.starts_with("gelu") || name == "silu" || name.starts_with("hard");
    const Tensor slack = is_periodic ? full_like(wide, 2e-7)
                         : has_tail  ? 2e-7 * wide.abs().clamp(FLT_MIN, 10) + FLT_MIN
                                     : full_like(wide, FLT_MIN);
    on_each_instruction_set([&] { CHECK(worst_error(function(x), function(wide), slack) <= 1); });
  };
#define STRETTO_UNARY(name, ...) check(#name, name);
#include "stretto/core/kernels/functions.def"
}

TEST_CASE("so do powers and angles") {
  const Tensor x = every_kind_of_float();
  const Tensor others =
      tensor<float>({0, 1, 2, 3, 4, 7, -1, -2, 0.5, -0.3, 2.5, 100, 1e20, INFINITY, -INFINITY, NAN})
          .unsqueeze(1);
  for (Tensor (*function)(const Operand&, const Operand&) :
       std::initializer_list<Tensor (*)(const Operand&, const Operand&)>{pow, atan2}) {
    const Tensor exact = function(x.to(DType::float64), others.to(DType::float64));
    on_each_instruction_set(
        [&] { CHECK(worst_error(function(x, others), exact, full({}, FLT_MIN)) <= 1); });
  }
  const Tensor exponents = arange(-149., 128.);
  on_each_instruction_set(
      [&] { CHECK(log2(pow(2, exponents)).to_vector() == exponents.to_vector()); });
}

TEST_CASE("remainders are exact") {
  const Tensor x = every_kind_of_float();
  const Tensor divisors =
      tensor<float>({0, 1, -3, 0.1, -7e-3, 1e-30, 1e20, INFINITY, NAN}).unsqueeze(1);
  const Tensor exact =
      remainder(x.to(DType::float64), divisors.to(DType::float64)).to(DType::float32);
  const Tensor modest = x.clamp(-1000, 1000);
  const Tensor quotients =
      floor_divide(modest.to(DType::float64), divisors.slice(0, 0, 5).to(DType::float64));
  on_each_instruction_set([&] {
    CHECK(relative_error(remainder(x, divisors), exact) == 0);
    CHECK(relative_error(floor_divide(modest, divisors.slice(0, 0, 5)), quotients) == 0);
  });
}

TEST_CASE("random floats are the reference's, rounded") {
  for (const auto draw : {rand, randn}) {
    seed_all(4);
    const Tensor expected = draw({3, 1111}, {DType::float64}).to(DType::float32);
    on_each_instruction_set([&] {
      seed_all(4);
      CHECK(relative_error(draw({3, 1111}, {}), expected) == 0);
    });
  }
}

TEST_CASE("an LSTM's steps in one kernel agree with the separate steps, to the second derivative") {
  for (const int64_t width : {1, 19, 70, 300}) {
    const auto lstm = nn::lstm({.input_size = 3, .hidden_size = width, .bidirectional = true});
    fill_with_patterns(*lstm);
    const auto results = [&](DType dtype) {
      lstm->to(dtype);
      Tensors inputs{pattern({width % 5 + 1, 7, 3}, 0), pattern({2, 7, width}, 1),
                     pattern({2, 7, width}, 2)};
      for (Tensor& input : inputs) input = input.to(dtype).set_requires_grad();
      const Tensor lengths = width > 1 ? arange(7) % (inputs[0].size(0) + 1) : Tensor();
      const auto [output, h, c] =
          lstm->forward(inputs[0], {.h = inputs[1], .c = inputs[2], .lengths = lengths});
      for (const Tensor& parameter : lstm->parameters()) inputs.push_back(parameter);
      const Tensor loss = output.sin().sum() + (h * c).sum();
      Tensors all = grad(loss, inputs, {.retain_graph = true});
      all.push_back(
          grad(grad(loss, {inputs[0]}, {.create_graph = true})[0].square().sum(), {inputs[4]})[0]);
      all.insert(all.end(), {output, h, c});
      return all;
    };
    const Tensors expected = results(DType::float64);
    on_each_instruction_set([&] { check_agreement(results(DType::float32), expected, 1e-5); });
  }
}

TEST_CASE("results that are streamed past the cache equal those that are not") {
  seed_all(5);
  const Tensor images = randn({13, 16, 128, 128}, {.layout = Layout::channels_last});
  const Tensor filters = randn({16, 1, 3, 3});
  const Tensor statistics = ones({16});
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return x * 2; },
      [](const Tensor& x) { return x.clone(); },
      [](const Tensor& x) { return x.permute({0, 2, 3, 1}).flatten(1).slice(1, 1).exp(); },
      [](const Tensor& x) { return x.permute({0, 2, 3, 1}).flatten(2).slice(2, 3).softmax(2); },
      compile([](const Tensor& x) { return x * (x.mean(1, true) + 1); }),
      [&](const Tensor& x) { return conv2d(x, filters, {}, {.padding = 1, .groups = 16}); },
      [&](const Tensor& x) {
        return batch_norm(
            x, {.running_mean = statistics, .running_var = statistics, .training = false});
      },
      [](const Tensor& x) { return blur2d(x); },
      [](const Tensor& x) {
        const Tensor input = x.detach().set_requires_grad();
        const Tensor y = max_pool2d(input, {.kernel_size = 3, .stride = 1, .padding = 1});
        return grad(y, {input}, {y})[0];
      }};
  for (size_t i = 0; i < functions.size(); ++i) {
    CAPTURE(i);
    const Tensor whole = functions[i](images);
    for (const int64_t n : {0, 6, 12})
      CHECK((whole.narrow(0, n, 1) == functions[i](images.narrow(0, n, 1))).all().item<bool>());
  }
}

TEST_CASE("products of any sizes and layouts agree with the reference") {
  Generator random(21);
  const Integers sizes{1, 2, 3, 5, 7, 12, 16, 17, 33, 64, 70, 130, 300};
  for (int round = 0; round < 60; ++round) {
    const auto draw = [&] { return sizes[random.below(std::ssize(sizes))]; };
    const int64_t rows = draw();
    const int64_t columns = draw();
    const int64_t depth = round % 10 == 0 ? 9000 / std::min(rows, columns) : draw();
    const bool turns = round % 2 == 0;
    // The second use of b adds to its gradient.
    check_case(
        {"linear",
         {{turns ? Shape{depth, rows} : Shape{rows, depth}}, {{columns, depth}}, {{columns}}},
         [turns](Args x) {
           const Tensor a = turns ? x[0].transpose() : x[0];
           return linear(a, x[1], x[2]) + matmul(a * 2, x[1].transpose().contiguous()) +
                  linear(a, x[1]);
         }});
  }
}

TEST_CASE("depthwise convolutions of any geometry agree with the reference") {
  Generator random(22);
  for (int round = 0; round < 24; ++round) {
    const auto pair = [&](int64_t least, int64_t count) {
      const int64_t height = least + random.below(count);
      return Size2d(height, least + random.below(count));
    };
    const int64_t channels = 4 + random.below(round % 2 == 0 ? 20 : 120);
    const Size2d kernel = pair(1, 5);
    const ConvOptions options{pair(1, 3), pair(0, 6), pair(1, 2), channels};
    check_case(
        {"depthwise",
         {{{2, channels, 9, 11}}, {{channels, 1, kernel.height, kernel.width}}, {{channels}}},
         [options](Args x) { return conv2d(x[0], x[1], x[2], options); }});
  }
}

TEST_CASE("reductions, softmax and copies of large tensors agree with the reference") {
  for (const Shape& shape : {Shape{3, 70, 19, 21}, Shape{2, 3, 2, 9001}}) {
    for (const Arrange arrange : {as_given, channels_last}) {
      for (int dim = 0; dim < 4; ++dim) {
        CAPTURE(dim);
        check_case({"along",
                    {{shape, -3, 3}},
                    [dim](Args x) {
                      const Tensor& a = x[0];
                      const Tensor kept = a.mean(dim, true) + a.max({dim, (dim + 2) % 4}, true) +
                                          a.argmin(dim, true) / 1000.;
                      return (a.softmax(dim) * 5 + a.log_softmax(dim) + kept)
                          .transpose(dim, 1)
                          .contiguous();
                    }},
                   arrange);
      }
    }
  }
}

}  // namespace stretto::testing
