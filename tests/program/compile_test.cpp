#include "stretto/program/compile.h"

#include <thread>

#include "autograd/evaluation.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/fused.h"
#include "stretto/core/random.h"
#include "stretto/program/program.h"
#include "stretto/runtime/interop.h"
#include "testing/launches.h"
#include "testing/training.h"

namespace stretto::testing {

using FusedLaunches = Launches<kernels::FusedElementwise>;

TEST_CASE("a compiled function follows its shapes and its variables, and runs once in each call") {
  double scale = 2;
  Tensor shift = full({}, 1);
  int calls = 0;
  const auto function = compile([&](const Tensor& x, bool negates) {
    ++calls;
    return std::pair(negates ? -(x * scale + shift) : x * scale + shift, x.size(0));
  });
  const FusedLaunches fused;
  CHECK(function(tensor({1.F, 2.F}), false).first.to_vector() == Floats{3, 5});
  scale = 10;
  shift = full({}, 5);
  const auto [y, size] = function(tensor({1.F, 2.F, 3.F}), true);
  CHECK(y.to_vector() == Floats{-15, -25, -35});
  CHECK((size == 3 && calls == 2 && fused.count() == 2));
}

TEST_CASE("reading a value runs the operations so far, and a warning names the line once") {
  const Messages messages;
  const auto function = compile([](const Tensor& x) {
    const Tensor y = x * 2 + 1;
    return y.sum().item() > 0 ? y * y - 1 : -y;
  });
  CHECK(function(tensor({1.F})).item() == 8);
  CHECK(function(tensor({-1.F})).item() == 1);
  CHECK_MENTIONS(messages.text, "compile: ", "compile_test.cpp:", "reads the values");
  CHECK(std::ranges::count(messages.text, '\n') == 1);
}

TEST_CASE("whatever a compiled function changes, earlier operations see as it was") {
  const Messages messages;
  const Tensor x = tensor({1.F, 2.F});
  const auto after = [&](const std::function<void()>& change) {
    copy_(x, tensor({1.F, 2.F}));
    return compile([&] {
             const Tensor before = x * 2;
             change();
             return before + x;
           })()
        .to_vector();
  };
  CHECK(after([&] { x += 1; }) == Floats{4, 7});
  CHECK(after([&] { x[0] = 5; }) == Floats{7, 6});
  CHECK(after([&] { x.slice(0, 1).mutable_data<float>()[0] = 0; }) == Floats{3, 4});
  CHECK(after([&] { x.set_data(zeros({2})); }) == Floats{2, 4});
  CHECK(after([&] { launch(x.device(), kernels::Fill{1, x}); }) == Floats{3, 5});
  CHECK(after([&] {
          batch_norm(full({3, 2}, 11),
                     {.running_mean = x, .running_var = ones({2}), .momentum = 1});
        }) == Floats{13, 15});
  CHECK_MENTIONS(messages.text, "changes a tensor in place");

  const Tensor statistics = ones({2, 2});
  CHECK(compile([&] {
          const Tensor mean = statistics.select(0, 0);
          const Tensor before = mean * 2 + 1;
          batch_norm(full({3, 2}, 11), {.running_mean = mean, .running_var = ones({2})});
          return before;
        })()
            .to_vector() == Floats{3, 3});

  std::array memory{1.F, 2.F};
  const Tensor borrowed = from_memory(memory.data(), {2});
  CHECK(compile([&] {
          const Tensor before = borrowed * 2 + 1;
          memory[0] = 100;
          return before;
        })()
            .to_vector() == Floats{3, 5});

  const Tensor weight = ones({2}).set_requires_grad();
  CHECK_FALSE(compile([&] {
                weight.set_requires_grad(false);
                const Tensor y = weight * 2 + 1;
                weight.set_requires_grad();
                return y;
              })()
                  .requires_grad());
}

TEST_CASE("views from a compiled function share memory as they do eagerly") {
  const auto [whole, part] = compile([](const Tensor& x) {
    const Tensor y = x * 2 + 1;
    return std::pair(y, y.unsqueeze(0).detach());
  })(zeros({3}));
  fill_(part, 7);
  CHECK(whole.to_vector() == Floats{7, 7, 7});
  CHECK_FAILS(compile([](const Tensor& x) { return (x.transpose() + 1).view({6}); })(ones({2, 3})),
              "view: shape [3, 2]", "reshape would copy");
}

TEST_CASE("a compiled function draws the random numbers that it draws eagerly") {
  const auto function = [](const Tensor& x) {
    const Tensor y = dropout(x + randn({4, 8}), 0.5) * default_generator().uniform();
    return layer_norm(y, {.residual = rand_like(y), .dropout = 0.5});
  };
  seed_all(3);
  const Tensor expected = function(ones({4, 8}));
  seed_all(3);
  CHECK(relative_error(compile(function)(ones({4, 8})), expected) == 0);
}

TEST_CASE("a tensor that the caller holds gets its whole gradient") {
  const Tensor x = tensor({0.5F, 1.F}).set_requires_grad();
  Tensor hidden;
  const Tensor y = compile([&] {
    hidden = x * 2 + 1;
    return (hidden.square() * 3).sum();
  })();
  CHECK(grad(y, {hidden})[0].to_vector() == Floats{12, 18});
}

TEST_CASE("losses that share no gradient keep backward passes of their own") {
  const Tensor a = ones({3}).set_requires_grad();
  const Tensor b = ones({3}).set_requires_grad();
  const auto [first, second] = compile([&](const Tensor& x) {
    const Tensor mask = (x * 2).relu();
    return std::pair((a * mask).square().sum(), (b * mask).square().sum());
  })(tensor({-1.F, 1.F, 2.F}));
  first.backward();
  CHECK_FALSE(b.grad().defined());
  second.backward();
  CHECK(b.grad().to_vector() == Floats{0, 8, 32});
}

TEST_CASE("a buffer may be updated between the passes, as it may eagerly") {
  const Tensor x = ones({4, 2}).set_requires_grad();
  const Tensor centre = tensor({0.F, 3.F});
  const Tensor loss = compile([&] { return (x - centre).square().sum(); })();
  centre += 100;
  CHECK(grad(loss, {x})[0][0].to_vector() == Floats{2, -4});

  const Tensor reward = full({}, 5).set_requires_grad();
  const Tensor baseline = full({}, 2);
  const Tensor error = compile([&] { return (reward - baseline).square(); })();
  baseline *= 0.5;
  CHECK(grad(error, {reward})[0].item() == 6);
}

TEST_CASE("a long compiled loop does not keep all of its noise") {
  const auto allocated = [] { return memory_stats(Device::cpu()).allocated_bytes; };
  const int64_t before = allocated();
  int64_t most = 0;
  const Tensor sum = compile([&] {
    Tensor x = zeros({1 << 20});
    for (int step = 0; step < 60; ++step) {
      x = x + full({1 << 20}, step);
      most = std::max(most, allocated() - before);
    }
    return x;
  })();
  CHECK(sum[5].item() == 59 * 30);
  CHECK(most < 80 << 20);
}

TEST_CASE("errors reach the caller of a compiled function, and leave the thread as it was") {
  Tensor kept;
  CHECK_FAILS(compile([&] {
                kept = ones({2}) * 2 + 1;
                return kept + ones({3});
              })(),
              "add", "[2]", "[3]");
  CHECK(kept.to_vector() == Floats{3, 3});

  CHECK_FAILS(compile([&] { kept = index_select(kept * 2, 0, tensor<int64_t>({5})); })(), "5");
  CHECK_FAILS(kept.item(), "a compiled call that failed");

  const auto table = compile(nn::embedding({4, 3}));
  CHECK_FAILS((*table)(tensor<int64_t>({9})), "9");
  TrainerOptions options = tiny_run("1ep");
  options.model = nn::classifier(nn::sequential(
      {nn::flatten(), nn::linear({48, 10}),
       nn::function([](const Tensor& x) { return index_select(x, 1, tensor<int64_t>({77})); })}));
  options.compile = true;
  CHECK_FAILS(Trainer(options).fit(), "77");

  std::string message;
  compile([&] {
    const Tensor y = ones({}) + 1;
    std::thread([&] { message = message_of<Error>([&] { y.item(); }); }).join();
  })();
  CHECK_MENTIONS(message, "another thread");
  CHECK((ones({}) + 1).item() == 2);
}

TEST_CASE("compiled functions nest with each other, with checkpoints, traces and backward passes") {
  const Messages messages;
  const Tensor x = float_pattern({3, 5}, 0).set_requires_grad();
  const auto plain = [](const Tensor& y) { return dropout(y * 2, 0.5).sin() * y.sum(1, true); };
  const auto inner = compile(plain);
  const auto results = [&](const auto& function) {
    seed_all(1);
    const Tensor y = function(x + 1).tanh();
    return Tensors{y, grad(y.sum(), {x})[0]};
  };
  const Tensors expected = results(plain);
  const std::vector<std::function<Tensor(const Tensor&)>> ways{
      compile(inner), [&](const Tensor& y) { return checkpoint(inner, y); },
      compile([&](const Tensor& y) { return checkpoint(plain, y * 1); }), compile(trace(inner, x)),
      compile([&](const Tensor& y) {
        const KernelPolicyScope policy({.deterministic = true});
        return plain(y);
      })};
  for (const auto& way : ways) {
    check_agreement(results(way), expected, 1e-6);
    check_agreement(compile(results)(way), expected, 1e-6);
  }
  CHECK_MENTIONS(messages.text, "a checkpoint runs eagerly");
}

TEST_CASE("under autocast, the roundings are those of the separate operations") {
  const Tensor x = float_pattern({8, 16}, 0);
  const Tensor weight = float_pattern({16, 16}, 1);
  const auto function = [&] {
    const Autocast autocast(DType::bfloat16);
    const Tensor y = linear(x, weight);
    return linear((silu(y) * y * 1.1 + x).exp() * (y > 0.3), weight);
  };
  CHECK(relative_error(compile(function)(), function()) == 0);
}

TEST_CASE("a compiled module keeps its names, its mode and its hooks") {
  const auto model = nn::sequential({nn::linear({4, 4}), nn::relu(), nn::dropout(0.5), nn::gelu()});
  const Tensor x = float_pattern({3, 4}, 0);
  model->eval();
  const Tensor expected = (*model)(x);
  const FusedLaunches fused;
  CHECK(compile(model) == model);
  CHECK(relative_error((*model)(x), expected) == 0);
  CHECK(fused.count() == 1);

  Tensor seen;
  model->children()[1].second->register_forward_hook(
      [&](nn::Module&, const auto& /*inputs*/, const auto& outputs) { seen = outputs[0]; });
  model->train();
  CHECK(relative_error((*model)(x), expected) > 0);
  CHECK(relative_error(gelu(seen), expected) == 0);
}

TEST_CASE("a trainer with compile fuses, and trains to the same weights") {
  const auto trained = [](bool compiles) {
    TrainerOptions options = tiny_run("3ep");
    options.model = nn::classifier(
        nn::sequential({nn::flatten(), nn::linear({48, 10}), nn::function([](const Tensor& x) {
                          return x * (x.square().mean(1, true) + 1).rsqrt();
                        })}));
    fill_with_patterns(*options.model);
    options.compile = compiles;
    const FusedLaunches fused;
    Trainer(options).fit();
    CHECK(fused.count() == (compiles ? 3 * (2 * 2 + 2) : 0));
    return all_weights(*options.model);
  };
  CHECK(relative_error(trained(true), trained(false)) < 1e-6);
}

}  // namespace stretto::testing
