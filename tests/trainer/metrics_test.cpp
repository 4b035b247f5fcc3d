#include "stretto/stretto.h"
#include "testing/checks.h"
#include "testing/ranks.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

double score_of(const MetricPtr& metric, const Tensor& outputs, const Tensor& targets) {
  metric->update(outputs, {.targets = targets});
  return metric->compute().item();
}

/// Its logits start at `first` among its outputs.
struct OwnModel : nn::Model {
  explicit OwnModel(int64_t first_logit) : first(first_logit) {}
  Tensor forward(const Tensor& x) override { return layer(to(x, DType::float32)); }
  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return cross_entropy(slice(outputs, 1, first, 4), batch.targets);
  }
  int64_t first;
  nn::Child layer = add_module("layer", nn::linear({2, 4}));
};

data::LoaderPtr rows_with(const Integers& labels, int64_t batch_size) {
  return data::loader(data::tensors(pattern({std::ssize(labels), 2}, 0, -1, 1), tensor(labels)),
                      {.batch_size = batch_size});
}

TrainerOptions linear_run(const Integers& labels, int64_t batch_size) {
  const nn::ModelPtr model = nn::classifier(nn::linear({2, 3}));
  fill_with_patterns(*model);
  model->to(DType::float64);
  return {.model = model, .train_dataloader = rows_with(labels, batch_size), .max_duration = "1ep"};
}

}  // namespace

TEST_CASE("one logit is the log-odds of the second class") {
  const Tensor logits = tensor({2.F, -1.F, 0.5F, -3.F, 1.F}, {5, 1});
  const Tensor labels = tensor<int64_t>({1, 1, 0, 0, 1});
  for (const Tensor& targets : {labels, to(unsqueeze(labels, 1), DType::float32)}) {
    CHECK(score_of(metrics::accuracy(), logits, targets) == 0.6);
    CHECK(score_of(metrics::binary_f1(), logits, targets) == doctest::Approx(2.0 / 3));
    CHECK(
        score_of(metrics::cross_entropy(), flatten(logits), targets) ==
        doctest::Approx(
            binary_cross_entropy_with_logits(flatten(logits), to(labels, DType::float32)).item()));
  }
  CHECK_REFUSED(nn::classifier(nn::linear({2, 1}))->loss(logits, {.targets = labels}), "one logit");
  CHECK(nn::one_vs_all_cross_entropy(logits, labels).item() ==
        doctest::Approx(score_of(metrics::cross_entropy(), logits, labels)));
}

TEST_CASE("a NaN among the logits shows in every count") {
  for (const MetricPtr& metric : {metrics::accuracy(), metrics::accuracy({2}), metrics::f1(),
                                  metrics::matthews_correlation()})
    CHECK(std::isnan(
        score_of(metric, tensor({1.F, NAN, 0.F, 1.F}, {2, 2}), tensor<int64_t>({0, 1}))));
}

TEST_CASE("F1 keeps three counts for each class") {
  constexpr int64_t classes = 20'000;
  const Tensor logits = one_hot(tensor<int64_t>({7, 7, classes - 1, 3}), classes, DType::float32);
  const MetricPtr f1 = metrics::f1();
  CHECK(score_of(f1, logits, tensor<int64_t>({7, classes - 1, classes - 1, -100})) ==
        doctest::Approx(2.0 / 3));
  CHECK(f1->totals()[0].numel() == 3 * classes);
}

TEST_CASE("by default, only a model whose outputs are logits gets an accuracy") {
  const auto scores = [](int64_t first_logit) {
    return Trainer({.model = std::make_shared<OwnModel>(first_logit),
                    .eval_dataloader = rows_with({0, 1, 1, 0}, 4)})
        .eval();
  };
  CHECK(scores(0).contains("Accuracy"));
  const MetricValues packed = scores(2);
  CHECK((packed.size() == 1 && packed.contains("Loss")));
}

TEST_CASE("a metric's direction is declared, and early stopping ends with the best weights") {
  const auto run_with = [](Comparison direction) {
    TrainerOptions options = tiny_run("9ep");
    options.optimizer = optim::sgd(options.model->parameters(), {.lr = 0.5});
    // Training lowers this, so the first weights are the best if more is better.
    options.metrics = {metrics::mean_of(
        "MSE",
        [](const Tensor& outputs, const Batch& batch) {
          return cross_entropy(outputs, batch.targets);
        },
        direction)};
    options.callbacks = {callbacks::early_stopper({.monitor = "MSE", .patience = "2ep"})};
    return options;
  };
  CHECK_REFUSED(Trainer(run_with(Comparison::automatic)), "MSE", "which way it improves");
  for (const Comparison direction : {Comparison::less, Comparison::greater}) {
    Trainer trainer(run_with(direction));
    trainer.fit();
    const BestResult best = trainer.state().best.value_or(BestResult());
    CHECK(trainer.state().timestamp.epoch == (direction == Comparison::less ? 9 : 4));
    CHECK(best.batch == (direction == Comparison::less ? 18 : 2));
    CHECK(trainer.eval()["MSE"] == best.score);

    if (direction == Comparison::less) continue;
    trainer.fit({.duration = "1ep", .reset_time = true});
    CHECK(trainer.state().best.value_or(best).score < best.score);
  }
}

TEST_CASE("a predictor applies test-time augmentation, as a trainer's predictions do") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 8});
  const data::LoaderPtr loader = tiny_loader(8, 8);
  const Tensor expected =
      Trainer({.model = model, .algorithms = {algorithms::test_time_augmentation()}})
          .predict({.dataloader = loader})[0];
  const Batch batch = loader->batch(0, 0);
  CHECK(relative_error(Predictor({.model = model,
                                  .algorithms = {algorithms::test_time_augmentation()}})(batch),
                       expected) < 1e-6);
  CHECK(relative_error(Predictor({.model = model})(batch), expected) > 1e-4);
}

TEST_CASE(
    "with ignored labels, any split over microbatches and ranks gives the whole batch's step") {
  const Integers labels{-100, -100, -100, 1,    0,    2,    0,    -100,
                        -100, -100, -100, -100, -100, -100, -100, -100};
  const TrainerOptions whole = linear_run(labels, 8);
  const double first_loss =
      whole.model
          ->loss(whole.model->forward(whole.train_dataloader->batch(0, 0).inputs),
                 whole.train_dataloader->batch(0, 0))
          .item();
  CHECK(relative_error(tensor(losses_of(whole)), tensor(Doubles{first_loss, 0})) < 1e-14);
  for (const int ranks : {1, 2}) {
    for (const int64_t size : {1, 2, 3}) {
      on_threads(ranks, [&](const CommunicatorPtr& hosts) {
        TrainerOptions options = linear_run(labels, 8 / ranks);
        options.communicator = hosts;
        options.device_train_microbatch_size = size;
        const Doubles losses = losses_of(options);
        if (hosts->rank() == 0) CHECK(losses[0] == doctest::Approx(first_loss).epsilon(1e-12));
        CHECK(relative_error(all_weights(*options.model), all_weights(*whole.model)) < 1e-12);
      });
    }
  }
}

TEST_CASE("no microbatch has one sample, if that can be avoided") {
  const auto sizes = [](int64_t samples, int64_t batch_size,
                        const std::function<void(TrainerOptions&)>& cut) {
    TrainerOptions options = linear_run(Integers(samples), batch_size);
    cut(options);
    return observe_fit(options, Event::before_forward,
                       [](State& state) { return state.batch.size(); });
  };
  const auto in_four = [](TrainerOptions& options) { options.grad_accum = 4; };
  CHECK(sizes(10, 10, in_four) == Integers{3, 3, 2, 2});
  CHECK(sizes(11, 8, in_four) == Integers{2, 2, 2, 2, 3});
  CHECK(sizes(4, 4, in_four) == Integers{1, 1, 1, 1});
  CHECK(sizes(9, 9, [](TrainerOptions& options) { options.device_train_microbatch_size = 4; }) ==
        Integers{3, 3, 3});
  CHECK(sizes(5, 5, [](TrainerOptions& options) { options.device_train_microbatch_size = 2; }) ==
        Integers{2, 2, 1});
}

TEST_CASE("a frozen batch norm stays frozen") {
  const auto frozen = nn::batch_norm({2});
  const auto live = nn::batch_norm({2});
  const nn::ModelPtr model = nn::classifier(nn::sequential({frozen, live, nn::linear({2, 2})}));
  model->to(DType::float64);
  frozen->eval();
  const data::LoaderPtr rows = rows_with({0, 1, 1, 0}, 4);
  Trainer(
      {.model = model, .train_dataloader = rows, .eval_dataloader = rows, .max_duration = "2ep"})
      .fit();
  CHECK(frozen->arguments().running_mean.to_vector<double>() == Doubles{0, 0});
  CHECK(live->arguments().running_mean.to_vector<double>() != Doubles{0, 0});
}

TEST_CASE("a buffer in the host's memory stays shared, on several ranks too") {
  struct Counting : nn::Module {
    explicit Counting(float* memory) : calls(add_buffer("calls", from_memory(memory, {1}))) {}
    Tensor forward(const Tensor& x) override {
      calls += 1;
      return x;
    }
    Tensor calls;
  };
  on_threads(2, [](const CommunicatorPtr& hosts) {
    float calls = 0;
    TrainerOptions options = linear_run({0, 1, 2, 0}, 1);
    options.model =
        nn::classifier(nn::sequential({std::make_shared<Counting>(&calls), options.model}));
    options.communicator = hosts;
    Trainer(options).fit();
    CHECK(calls == 2);
  });
}

TEST_CASE("ranks with datasets of their own are refused, unless their loaders say so") {
  for (const bool says_so : {false, true}) {
    const Strings errors = errors_on_threads(2, [&](const CommunicatorPtr& hosts) {
      TrainerOptions options = linear_run({0, 1, 2, 0}, 2);
      data::LoaderOptions loading{.batch_size = 2};
      if (says_so) loading.share = {0, 1};
      options.train_dataloader = data::loader(
          data::tensors(pattern({4, 2}, hosts->rank(), -1, 1), tensor<int64_t>({0, 1, 2, 0})),
          loading);
      options.communicator = hosts;
      Trainer(options).fit();
    });
    CHECK((errors[0].find("different datasets") != std::string::npos) == !says_so);
    CHECK(errors[1].empty() == says_so);
  }
}

}  // namespace stretto::testing
