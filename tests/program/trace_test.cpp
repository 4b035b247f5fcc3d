#include "autograd/evaluation.h"
#include "stretto/core/random.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/models.h"
#include "stretto/program/program.h"

namespace stretto::testing {
namespace {

TEST_CASE("a program gives the eager values and gradients of every operation") {
  for (const OpCase& op : builtin_cases()) {
    // These choose their random numbers within the call, which a program does not repeat.
    if (op.expression.find("kept(") != std::string::npos ||
        op.expression.starts_with("attend_dropping"))
      continue;
    INFO(op.name());
    const Tensors values = op.make_inputs();
    if (op.reads_values) {
      CHECK_FAILS(trace(op.run, values), "reads the values");
      continue;
    }
    const Program program = trace(op.run, values);
    const OpCase traced{op.expression, op.inputs, [&](Args x) { return program(x)[0]; }};
    check_agreement(evaluate(traced, values, DType::float64, scattered),
                    evaluate(op, values, DType::float64, scattered), 1e-14);
  }
}

TEST_CASE("a program prints its operations, with N for the batch size") {
  const Tensor weight = ones({4, 3});
  const Program program = trace(
      [&](const Tensor& x) { return sum(flatten(relu(linear(x, weight)))) / (x.size(0) - 1); },
      ones({5, 3}));
  CHECK(to_string(program) ==
        "program(%0: float32[N, 3]):\n"
        "  %1: float32[4, 3] = constant\n"
        "  %2: float32[N, 4] = linear(%0, %1)\n"
        "  %3: float32[N, 4] = relu(%2)\n"
        "  %4: float32[4*N] = reshape(%3, shape=[4*N])\n"
        "  %5: float32[] = sum(%4, dims=[], keepdim=false)\n"
        "  %6: float32[] = divide(%5, b=N-1)\n"
        "  return %6\n");
  CHECK(program(ones({3, 3})).item() == 18);
  weight *= 2;
  CHECK(program(ones({2, 3})).item() == 48);
}

TEST_CASE("a traced ResNet gives the eager logits at other batch sizes") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  const auto forward = [&](const Tensor& x) { return (*model)(x); };
  forward(float_pattern({4, 3, 16, 16}, 9));  // Moves the running statistics.
  model->eval();
  const Program program = trace(forward, ones({4, 3, 16, 16}));
  for (const int64_t size : {1, 4, 7}) {
    const Tensor images = float_pattern({size, 3, 16, 16}, size);
    CHECK(relative_error(program(images), forward(images)) == 0);
  }
  CHECK_FAILS(program(ones({4, 3, 8, 8})), "input 0", "[4, 3, 16, 16]", "[4, 3, 8, 8]");
}

TEST_CASE("a program in training mode has the eager gradients, statistics and autocast") {
  const Tensor images = float_pattern({3, 3, 8, 8}, 0);
  const auto results = [&](bool is_traced) {
    seed_all(1);
    const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
    const auto forward = [&](const Tensor& x) {
      const Autocast autocast(DType::bfloat16);
      return dropout((*model)(x), 0.5);
    };
    const Tensor logits = is_traced ? trace(forward, ones({2, 3, 8, 8}))(images) : forward(images);
    Tensors all = grad(sum(square(to(logits, DType::float32))), model->parameters());
    for (const auto& [name, buffer] : model->named_buffers()) all.push_back(buffer);
    return all;
  };
  check_agreement(results(true), results(false), 0);
}

TEST_CASE("a traced BERT gives the eager logits at other batch sizes, for any padding") {
  const nn::BertOptions options{.vocab_size = 50,
                                .hidden_size = 16,
                                .num_hidden_layers = 2,
                                .num_attention_heads = 2,
                                .intermediate_size = 32,
                                .initializer_range = 0.5};
  const auto inputs = [](int64_t size) {
    const Tensor mask = logical_or(pattern({size, 9}, size) > -0.3, arange(9) == 0);
    return Tensors{where(mask, to(pattern({size, 9}, 1, 0, 50), DType::int64), -1),
                   to(mask, DType::int64), to(pattern({size, 9}, 2, 0, 2), DType::int64)};
  };
  for (const auto& model : {nn::bert_classification(options), nn::bert_mlm(options)}) {
    model->eval();
    const auto forward = [&](const Tensors& x) {
      return model->forward_batch(
          {.inputs = x[0], .extras = {{"attention_mask", x[1]}, {"token_type_ids", x[2]}}});
    };
    const Program program = trace(forward, inputs(2));
    for (const int64_t size : {1, 5})
      CHECK(relative_error(program(inputs(size))[0], forward(inputs(size))) < 1e-5);
  }
}

TEST_CASE("a traced BERT refuses to classify by a first token that is padding") {
  const auto model = nn::bert_classification({.vocab_size = 9,
                                              .hidden_size = 4,
                                              .num_hidden_layers = 1,
                                              .num_attention_heads = 1,
                                              .intermediate_size = 4});
  const Tensor ids = ones({1, 3}, {DType::int64});
  const Program program = trace(
      [&](const Tensors& x) {
        return model->forward_batch({.inputs = x[0], .extras = {{"attention_mask", x[1]}}});
      },
      {ids, ids});
  CHECK_FAILS(program({ids, tensor<int64_t>({0, 1, 1}, {1, 3})}), "index 2147483647 is outside");
}

TEST_CASE("a program follows a parameter that it detaches") {
  const Tensor weight = ones({1}).set_requires_grad();
  const Program program = trace([&](const Tensor& x) { return x * weight.detach(); }, ones({1}));
  weight.set_data(full({1}, 3));
  CHECK(program(ones({1})).item() == 3);
}

TEST_CASE("factories follow the batch size, and draw again in each run") {
  const auto function = [](const Tensors& x) {
    const int64_t size = x[0].size(0);
    const Tensor noisy = layer_norm(x[0] + randn({size, 3}), {.dropout = 0.5});
    return Tensors{index_select(noisy, 0, randperm(size)) * x[1],
                   arange(size) + randint(size, {size}),
                   full({2}, 2.0 * static_cast<double>(size))};
  };
  const Program program = trace(function, {ones({4, 3}), ones({3})});
  const Tensors inputs{float_pattern({6, 3}, 0), float_pattern({3}, 1)};
  seed_all(5);
  const Tensors first = program(inputs);
  const Tensors second = program(inputs);
  seed_all(5);
  check_agreement(first, function(inputs), 0);
  check_agreement(second, function(inputs), 0);
}

TEST_CASE("detach and NoGrad cut a program's tape") {
  const Program program = trace(
      [](const Tensor& x) {
        Tensor constant;
        {
          const NoGrad no_grad;
          constant = x * 2;
        }
        return sum(x * x.detach() * constant);
      },
      ones({2}));
  const Tensor x = tensor({1.0F, 2.0F, 3.0F}).set_requires_grad();
  CHECK(grad(program(x), {x})[0].to_vector() == Floats{2, 8, 18});
}

struct Scale {
  static constexpr const char* name = "scale";
  double factor;

  std::vector<Attribute> attributes() const { return {{"factor", factor}}; }
  static std::vector<TensorSpec> infer(const Tensors& x) { return {spec_of(x[0])}; }
  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    return {x[0] * factor};
  }
};

TEST_CASE("a program refuses a batch size at which the function would do something else") {
  const auto refusal = [](const std::function<Tensor(const Tensor&)>& function, int64_t size) {
    const Program program = trace(function, ones({8, 2}));
    CHECK(relative_error(program(float_pattern({8, 2}, 0)), function(float_pattern({8, 2}, 0))) ==
          0);
    return message_of<Error>([&] { program(ones({size, 2})); });
  };
  CHECK_MENTIONS(
      refusal([](const Tensor& x) { return x * (1.0 / static_cast<double>(x.size(0))); }, 4),
      "cannot take 4", "multiply", "not linear");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return slice(x, 0, 0, 64); }, 9), "slice",
                 "not linear");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return x / std::max<int64_t>(x.size(0), 4); }, 3),
                 "divide");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return concatenate(split(x, 4)); }, 12),
                 "other operations");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return x.size(0) % 2 == 0 ? x : -x; }, 10),
                 "other operations");
  CHECK_MENTIONS(
      refusal([](const Tensor& x) { return x + tensor(Floats(x.size(0)), {x.size(0), 1}); }, 2),
      "host data");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return squeeze(x, 0); }, 1), "cannot take 1");
  CHECK(refusal([](const Tensor& x) { return squeeze(x, 0); }, 2) == "");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return x.size(0) % 32 == 0 ? x : -x; }, 64),
                 "other operations");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return x.size(0) == 2 ? x : -x; }, 2),
                 "other operations");
  CHECK_MENTIONS(refusal(
                     [](const Tensor& x) {
                       return apply(Scale{1.0 / static_cast<double>(x.size(0))}, {x})[0];
                     },
                     4),
                 "other operations");
  CHECK_MENTIONS(refusal(
                     [](const Tensor& x) {
                       return bernoulli(x.shape(), 1, 1.0 / static_cast<double>(x.size(0)));
                     },
                     4),
                 "bernoulli", "not linear");
  CHECK_MENTIONS(refusal([](const Tensor& x) { return x; }, 0), "empty");
}

TEST_CASE("reading values while tracing is an error that names the place") {
  const Tensor captured = ones({1});
  const auto failure = [](const std::function<Tensor(const Tensor&)>& function) {
    return message_of<Error>([&] { trace(function, ones({2})); });
  };
  const std::string line = std::to_string(__LINE__ + 1);
  const auto branching = [](const Tensor& x) { return sum(x).item() > 0 ? x : -x; };
  CHECK_MENTIONS(failure(branching), "trace_test.cpp:" + line + " ", "the result of sum");
  CHECK_MENTIONS(failure([](const Tensor& x) { return x * *x.data<float>(); }),
                 "trace_test.cpp:", "an input");
  CHECK_MENTIONS(failure([&](const Tensor& x) { return x * captured.to_vector()[0]; }),
                 "trace_test.cpp:", "a captured tensor");
  CHECK_FALSE(is_tracing());
}

TEST_CASE("what a program could not repeat is refused, and leaves no trace") {
  const Tensor counter = zeros({1});
  const auto failure = [](const std::function<Tensor(const Tensor&)>& function) {
    return message_of<Error>([&] { trace(function, ones({2})); });
  };
  CHECK_MENTIONS(failure([&](const Tensor& x) { return counter += 1, x; }), "+=", "in place");
  CHECK_MENTIONS(failure([&](const Tensor& x) { return counter.set_data(sum(x, 0, true)), x; }),
                 "set_data");
  CHECK(counter.item() == 0);
  CHECK_MENTIONS(
      failure([&](const Tensor& x) { return *counter.mutable_data<float>() = 1, x * counter; }),
      "in place");
  CHECK_MENTIONS(failure([](const Tensor& x) { return x * default_generator().uniform(); }),
                 "random number on the host");
  CHECK_MENTIONS(failure([](const Tensor& x) { return record("mine", {x}, x * 2, nullptr); }),
                 "mine", "Operation");
  CHECK_MENTIONS(failure([](const Tensor& x) { return grad(sum(x), {x})[0]; }), "cannot be traced");

  Tensor escaped;
  CHECK_MENTIONS(failure([&](const Tensor& x) { return escaped = x * 2; }),
                 "stores the result of multiply");
  CHECK_FAILS(escaped + 1, "made while tracing");
  CHECK_MENTIONS(failure([&](const Tensor& x) { return x * sum(escaped); }), "earlier trace");
}

}  // namespace
}  // namespace stretto::testing
