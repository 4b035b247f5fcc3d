#include "stretto/algorithms/label_smoothing.h"
#include "stretto/algorithms/mixup.h"
#include "stretto/algorithms/selective_backprop.h"
#include "testing/generative.h"
#include "testing/ranks.h"

namespace stretto::testing {
namespace {

class Vae : public nn::Model {
 public:
  Vae() { fill_with_patterns(*this); }

  nn::Outputs named_outputs(const Batch& batch) override {
    const std::vector<Tensor> halves =
        split(encoder_(generative::samples(batch)), generative::latent, 1);
    return {decoder_(halves[0] + exp(halves[1] / 2) * generative::noise(batch)),
            {{"mean", halves[0]}, {"log_variance", halves[1]}}};
  }

  nn::Losses named_losses(const nn::Outputs& outputs, const Batch& batch) override {
    const Tensor& spread = outputs.at("log_variance");
    return {{"reconstruction", sum(square(outputs.main - generative::samples(batch)), 1)},
            {"kl", sum(square(outputs.at("mean")) + exp(spread) - spread - 1, 1) / 2}};
  }

 private:
  nn::Child encoder_ =
      add_module("encoder", generative::mlp(generative::features, 2 * generative::latent));
  nn::Child decoder_ =
      add_module("decoder", generative::mlp(generative::latent, generative::features));
};

TrainerOptions vae_run(const LoggerDestinationPtr& log, int ranks = 1) {
  const auto model = std::make_shared<Vae>();
  return {.model = model,
          .train_dataloader = generative::loader(ranks),
          .eval_dataloader = generative::loader(ranks),
          .max_duration = "1ep",
          .optimizer = optim::adam(model->parameters(), {.lr = 0.01}),
          .loggers = {log},
          .device = Device::cpu()};
}

/// A classifier that also returns its features, and adds `weight` times their size to its loss.
class WithFeatures : public nn::Model {
 public:
  explicit WithFeatures(double weight) : weight_(weight) { fill_with_patterns(*this); }

  nn::Outputs named_outputs(const Batch& batch) override {
    const Tensor features = mean(batch.inputs, {2, 3});
    return {head_(features), {{"features", features}, {"count", tensor({batch.size()}, {})}}};
  }
  nn::Losses named_losses(const nn::Outputs& outputs, const Batch& batch) override {
    return {{"fit", nn::soft_cross_entropy(outputs.main, batch.targets)},
            {"size", weight_ * square(outputs.at("features"))}};
  }
  std::optional<std::string> classifier_head() const override { return "head."; }

 private:
  double weight_;
  nn::Child head_ = add_module("head", nn::linear({3, 10}));
};

}  // namespace

TEST_CASE("a VAE logs PyTorch's named losses and outputs, in microbatches and on ranks too") {
  for (const int64_t pieces : {1, 3}) {
    const auto log = in_memory_logger();
    TrainerOptions options = vae_run(log);
    options.grad_accum = pieces;
    Trainer(options).fit();
    generative::check_against_pytorch(*log, "vae");
  }
  on_threads(2, [](const CommunicatorPtr& ranks) {
    const auto log = in_memory_logger();
    TrainerOptions options = vae_run(log, 2);
    options.communicator = ranks;
    Trainer(options).fit();
    if (ranks->rank() == 0) generative::check_against_pytorch(*log, "vae");
  });
}

TEST_CASE("evaluation reports each named loss, and a metric can read a named output") {
  const TrainerOptions options = vae_run(in_memory_logger());
  Trainer trainer(options);
  const MetricValues results = trainer.eval();
  const Batch all{.inputs = float_pattern({80, 10}, 500)};
  const nn::Outputs outputs = (*options.model)(all);
  const nn::Losses losses = options.model->named_losses(outputs, all);
  REQUIRE(results.size() == 3);
  CHECK(results.at("Loss") == doctest::Approx(nn::total_loss(losses).item()));
  for (const auto& [name, loss] : losses)
    CHECK(results.at("Loss/" + name) == doctest::Approx(mean(loss).item()));

  struct SumOfMeans : Metric {
    std::string name() const override { return "Sum"; }
    void reset() override { total = zeros({}); }
    void update(const Tensor& values, const Batch& /*batch*/) override { total += sum(values); }
    void update_named(const nn::Outputs& named, const Batch& batch) override {
      update(named.at("mean"), batch);
    }
    Tensor compute() const override { return total; }
    Tensor total;
  };
  CHECK(trainer.eval({.metrics = {std::make_shared<SumOfMeans>()}}).at("Sum") ==
        doctest::Approx(sum(outputs.at("mean")).item()));
  CHECK_FAILS(outputs.at("variance"), "'variance'", "log_variance, mean");
}

TEST_CASE("metrics and algorithms work on the main output of a model that has others") {
  const auto results = [](bool has_named_outputs) {
    TrainerOptions options = tiny_run("2ep");
    if (has_named_outputs) options.model = std::make_shared<WithFeatures>(0);
    options.seed = 1;
    options.algorithms = {algorithms::label_smoothing(),
                          algorithms::mixup({.interpolate_loss = true}),
                          algorithms::selective_backprop({.start = 0, .end = 1})};
    Trainer trainer(options);
    trainer.fit();
    return std::pair(trainer.state().eval_metrics.at("eval"), all_weights(*options.model));
  };
  const auto [plain_metrics, plain_weights] = results(false);
  const auto [named_metrics, named_weights] = results(true);
  CHECK(relative_error(named_weights, plain_weights) < 1e-5);
  for (const auto& [name, value] : plain_metrics)
    CHECK(named_metrics.at(name) == doctest::Approx(value));
}

TEST_CASE("a callback may replace a named output, and the trainer calls the model's hooks") {
  TrainerOptions options = tiny_run("1ba");
  options.model = std::make_shared<WithFeatures>(1);
  int calls = 0;
  options.model->register_forward_hook(
      [&](nn::Module&, std::span<const Tensor>, std::span<Tensor> outputs) {
        calls += outputs.size() == 3 ? 1 : 100;
      });
  options.callbacks = {on_event(Event::after_forward, [](State& state, Logger&) {
    state.named_outputs["features"] = full({1}, 3);
  })};
  const auto log = in_memory_logger();
  options.loggers = {log};
  Trainer(options).fit();
  CHECK(calls == 3);  // One batch of training, and two of evaluation.
  CHECK(generative::series(*log, "loss/train/size") == Doubles{9});
  CHECK(generative::series(*log, "outputs/train/count") == Doubles{4});
}

TEST_CASE("training a model that defines no loss is refused by name") {
  struct OnlyPredicts : nn::Model {
    Tensor forward(const Tensor& x) override { return x * weight; }
    Tensor weight = add_parameter("weight", ones({}));
  };
  TrainerOptions options = tiny_run("1ba");
  options.model = std::make_shared<OnlyPredicts>();
  CHECK_REFUSED(Trainer(options).fit(), "OnlyPredicts", "defines no loss");
}

}  // namespace stretto::testing
