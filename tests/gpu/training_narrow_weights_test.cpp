#include "gpu/training.h"
#include "stretto/nn/weights.h"
#include "stretto/runtime/graph.h"
#include "stretto/runtime/interop.h"
#include "testing/files.h"

// The optimizer keeps a 16-bit copy of the weights for autocast, which must never be seen to lag.
namespace stretto::testing {
namespace {

struct NarrowRun {
  explicit NarrowRun(const optim::UpdateRule& rule) {
    fill_with_patterns(*model);
    model->to(gpu);
    // Muon takes no biases.
    const Tensors all = model->parameters();
    optimizer = optim::optimizer(
        {{{all[0], all[2]}, rule}, {{all[1], all[3]}, optim::SgdOptions{.lr = 0.1}}});
  }

  Tensor output() const {
    const Autocast autocast(DType::bfloat16);
    return (*model)(input);
  }
  void step() const {
    optimizer->zero_grad();
    const Tensor y = to(output(), DType::float32);
    mean(y * y).backward();
    optimizer->step();
  }
  /// Compares with copies of the weights, which have no optimizer and so are converted afresh.
  bool is_current() const {
    const NoGrad no_grad;
    const Autocast autocast(DType::bfloat16);
    const Tensors weights = model->parameters();
    const Tensor expected = linear(flatten(conv2d(input, clone(weights[0]), clone(weights[1])), 1),
                                   clone(weights[2]), clone(weights[3]));
    return output().to_vector() == expected.to_vector();
  }

  nn::ModulePtr model = nn::sequential({nn::conv2d({8, 8, 3}), nn::flatten(), nn::linear({32, 8})});
  Tensor input = to(float_pattern({2, 8, 4, 4}, 0), gpu);
  optim::OptimizerPtr optimizer;
};

}  // namespace

TEST_CASE("autocast sees the weights as they are, whoever has changed them") {
  const NarrowRun run(optim::AdamwOptions{.lr = 0.05});
  const Tensors weights = run.model->parameters();
  const auto after_a_step = [&](const std::function<void()>& change) {
    run.step();
    const NoGrad no_grad;
    change();
    return run.is_current();
  };
  const TempDir folder;
  nn::save_weights(*run.model, folder / "first.safetensors");
  CHECK(after_a_step([] {}));
  CHECK(after_a_step([&] { weights[0] *= 2; }));
  CHECK(after_a_step([&] { select(weights[2].detach(), 0, 1) += 1; }));
  CHECK(after_a_step([&] { nn::load_weights(*run.model, folder / "first.safetensors"); }));
  const Tensor lent = from_dlpack(to_dlpack(weights[2].detach()));
  CHECK(after_a_step([&] { lent += 0.5; }));
  weights[0].set_requires_grad(false);
  CHECK(after_a_step([&] { weights[0] *= 0.5; }));
  CHECK(after_a_step([] {}));
}

TEST_CASE("a graph sees weights that were changed between its replays, and they see its steps") {
  for (const optim::UpdateRule& rule : {optim::UpdateRule(optim::SgdOptions{.lr = 0.1}),
                                        optim::UpdateRule(optim::MuonOptions{.lr = 0.05})}) {
    const NarrowRun eager(rule);
    const NarrowRun replayed(rule);
    eager.step();
    replayed.step();
    Graph graph(gpu, [&] { replayed.step(); });
    for (int round = 0; round < 4; ++round) {
      eager.step();
      graph.replay();
      if (round == 0) CHECK(replayed.is_current());
      const NoGrad no_grad;
      for (const NarrowRun* run : {&eager, &replayed}) run->model->parameters()[round] *= 1.5;
    }
    CHECK(all_weights(*replayed.model).to_vector() == all_weights(*eager.model).to_vector());
  }
}

TEST_CASE("gradients that land in the optimizer's buffer add up, and one that is kept stays") {
  const NarrowRun run(optim::SgdOptions{.lr = 0.1});
  run.step();
  const Tensor weight = run.model->parameters()[2];
  // A gradient that lands keeps float32's digits. One that is added has passed through bfloat16.
  constexpr double rounding = 0x1p-8;
  const auto backward = [&](double factor) {
    (sum(to(run.output(), DType::float32)) * factor).backward();
  };
  run.optimizer->zero_grad();
  backward(1);
  const Tensor once = clone(weight.grad());
  backward(2);
  const Tensor kept = weight.grad();
  const Tensor thrice = clone(kept);
  CHECK(relative_error(thrice, once * 3) < rounding);
  run.optimizer->zero_grad();
  backward(4);
  CHECK(kept.to_vector() == thrice.to_vector());
  CHECK(relative_error(weight.grad(), once * 4) < rounding);
  run.optimizer->zero_grad();
  sum(to(run.output() + run.output(), DType::float32)).backward();
  CHECK(relative_error(weight.grad(), once * 2) < rounding);
}

}  // namespace stretto::testing
