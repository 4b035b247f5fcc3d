#include <cmath>
#include <thread>

#include "stretto/algorithms/progressive_resizing.h"
#include "stretto/nn/models.h"
#include "stretto/nn/weights.h"
#include "testing/files.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

/// A user's own model: `forward` and `loss`, and nothing else.
class Line : public nn::Model {
 public:
  Tensor forward(const Tensor& x) override { return x * slope_ + offset_; }
  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return mse_loss(outputs, batch.targets);
  }

 private:
  Tensor slope_ = add_parameter("slope", zeros({}));
  Tensor offset_ = add_parameter("offset", zeros({}));
};

int64_t batch_count(State& state) { return state.timestamp.batch; }

TrainerOptions small_resnet_run(uint64_t seed) {
  seed_all(seed);
  const auto images = data::tensors(float_pattern({24, 3, 16, 16}, 0), label_pattern({24}, 1, 10));
  return {
      .model = nn::classifier(nn::sequential({nn::dropout(0.1), nn::resnet_cifar({.depth = 8})})),
      .train_dataloader =
          data::loader(images, {.batch_size = 8, .shuffle = true, .num_workers = 0}),
      .max_duration = "2ep"};
}

Tensor train_small_resnet(uint64_t seed) {
  TrainerOptions options = small_resnet_run(seed);
  options.algorithms = {algorithms::progressive_resizing({.mode = algorithms::ResizeMode::crop})};
  Trainer(options).fit();
  return all_weights(*options.model);
}

}  // namespace

TEST_CASE("a user's own model trains, and is evaluated by its loss") {
  const Tensor x = float_pattern({32}, 0);
  const auto loader =
      data::loader(data::tensors(x, 3 * x - 1), {.batch_size = 10, .shuffle = true});
  Trainer trainer({.model = std::make_shared<Line>(),
                   .train_dataloader = loader,
                   .eval_dataloader = loader,
                   .max_duration = "60ep"});
  CHECK(trainer.eval().at("Loss") == doctest::Approx(mean(square(3 * x - 1)).item()));
  trainer.fit();
  CHECK(trainer.state().eval_metric("Loss") < 1e-6);
  CHECK(trainer.state().model->state_dict().at("slope").item() == doctest::Approx(3).epsilon(1e-3));
  CHECK_FAILS(trainer.state().eval_metric("Accuracy"), "Accuracy", "Loss");
}

TEST_CASE("metrics weigh every sample alike, skip ignored labels, and stay in the state") {
  const Tensor logits = tensor<float>({2, 0, 0, 1, 3, 0, 9, 0, 0, 4}, {5, 2});
  const Tensor labels = tensor<int64_t>({0, 1, 1, -100, 1});
  Trainer trainer(
      {.model = nn::classifier(nn::dropout(1)),
       .eval_dataloader = data::loader(data::tensors(logits, labels), {.batch_size = 2})});
  CHECK(trainer.eval({.subset_num_batches = 1, .label = "first"}).at("Accuracy") == 1);
  trainer.eval();
  CHECK(trainer.state().eval_metric("Accuracy") == 0.75);
  CHECK(trainer.state().eval_metric("CrossEntropy") ==
        doctest::Approx(cross_entropy(logits, labels).item()));
  CHECK(trainer.state().eval_metric("Accuracy", "first") == 1);
  CHECK((trainer.state().eval_timestamp.sample == 5 && trainer.state().model->is_training()));
}

TEST_CASE("uneven microbatches give the whole batch's step") {
  const auto train = [](int64_t grad_accum) {
    TrainerOptions options = tiny_run("2ep");
    options.train_dataloader = data::loader(options.train_dataloader->dataset(), {.batch_size = 7});
    options.grad_accum = grad_accum;
    const Integers sizes = observe_fit(options, Event::before_forward,
                                       [](State& state) { return state.batch.size(); });
    return std::pair(sizes, all_weights(*options.model));
  };
  CHECK(train(3).first == Integers{3, 2, 2, 1, 3, 2, 2, 1});
  CHECK(relative_error(train(3).second, train(1).second) < 1e-6);
}

TEST_CASE("batch k trains with the schedule's factor for k") {
  TrainerOptions options = tiny_run("2ep");
  options.optimizer = optim::sgd(options.model->parameters(), {.lr = 2});
  options.scheduler = optim::linear_with_warmup({.t_warmup = "1ep"});
  CHECK(observe_fit(options, Event::after_train_batch, [](State& state) {
          return state.optimizer->lr();
        }) == std::vector<double>{0, 1, 2, 1});
}

TEST_CASE("durations, subsets and intervals decide what runs when") {
  const auto evaluations = [](const Time& duration, const Time& interval, int64_t subset = -1) {
    TrainerOptions options = tiny_run(duration);
    options.eval_interval = interval;
    options.train_subset_num_batches = subset;
    return observe_fit(options, Event::eval_end, batch_count);
  };
  CHECK(evaluations("3ep", "2ep") == Integers{4, 6});
  CHECK(evaluations("3ep", "1ep", 1) == Integers{1, 2, 3});
  CHECK(evaluations("18sp", "2ba") == Integers{2, 4, 5});
  CHECK(evaluations("4ep", "0.3dur") == Integers{3, 6, 8});
  CHECK(evaluations("2ep", "0ep").empty());
  TrainerOptions options = tiny_run("2ep");
  options.eval_subset_num_batches = 1;
  CHECK(observe_fit(options, Event::eval_batch_end, batch_count) == Integers{2, 4});
  CHECK(observe_fit(options, Event::batch_start, [](State& state) {
          return state.elapsed_duration();
        }) == std::vector{0.0, 0.0, 0.5, 0.5});
}

TEST_CASE("a second fit goes on exactly where the first ended") {
  const TrainerOptions unbroken = small_resnet_run(1);
  Trainer(unbroken).fit();
  TrainerOptions options = small_resnet_run(1);
  options.max_duration = "2ba";
  Trainer trainer(options);
  trainer.fit();
  CHECK_REFUSED(trainer.fit(), "2ba", "has been reached");
  trainer.fit({.duration = "4ba"});
  CHECK(relative_error(all_weights(*options.model), all_weights(*unbroken.model)) == 0);
  trainer.fit({.duration = "1ep",
               .reset_time = true,
               .scheduler = optim::constant({.alpha = 0.5, .t_max = "2ep"})});
  CHECK((trainer.state().timestamp.batch == 3 && trainer.state().optimizer->lr() == 0.05));
}

TEST_CASE("one seed gives the same bits, also with two trainers in two threads") {
  const Tensor first = train_small_resnet(1);
  const Tensor second = train_small_resnet(2);
  CHECK(relative_error(first, second) > 0.01);
  Tensor from_thread;
  std::thread other([&] { from_thread = train_small_resnet(2); });
  CHECK(relative_error(train_small_resnet(1), first) == 0);
  other.join();
  CHECK(relative_error(from_thread, second) == 0);
}

TEST_CASE("a trainer's results depend neither on later trainers nor on the thread that fits it") {
  const auto train = [](bool is_disturbed) {
    const TrainerOptions options = small_resnet_run(1);
    Trainer trainer(options);
    if (is_disturbed) Trainer(small_resnet_run(2)).fit();
    is_disturbed ? std::thread([&] { trainer.fit(); }).join() : trainer.fit();
    return all_weights(*options.model);
  };
  CHECK(relative_error(train(true), train(false)) == 0);
}

TEST_CASE("a callback may change the loader") {
  TrainerOptions options = tiny_run("2ep");
  options.callbacks = {on_event(Event::epoch_end, [](State& state, Logger&) {
    state.train_dataloader = data::loader(state.train_dataloader->dataset(), {.batch_size = 1});
  })};
  CHECK(observe_fit(options, Event::epoch_end, batch_count) == Integers{2, 10});
}

TEST_CASE("a last step that ruins the weights is a failure") {
  TrainerOptions options = tiny_run("1ba");
  options.optimizer = optim::sgd(options.model->parameters(), {.lr = 1e39});
  const Messages messages;
  Trainer trainer(options);
  CHECK_FAILS(trainer.fit(), "2.weight", "not finite after batch 0");
  trainer.eval();
  CHECK_MENTIONS(messages.text, "eval/CrossEntropy is not finite");
}

TEST_CASE("steady steps take no memory from the system, and leak none") {
  TrainerOptions options = small_resnet_run(1);
  options.max_duration = "12ba";
  const auto stats = observe_fit(options, Event::batch_end, [](State&) { return memory_stats(); });
  CHECK(stats[11].system_allocations == stats[2].system_allocations);
  CHECK(stats[11].allocated_bytes == stats[2].allocated_bytes);
}

TEST_CASE("load_path starts from a file's weights") {
  const TempDir directory;
  const TrainerOptions source = tiny_run("1ep");
  Trainer(source).fit();
  nn::save_weights(*source.model, directory / "w");
  TrainerOptions options = tiny_run("1ep");
  options.load_path = directory / "w";
  CHECK_REFUSED(Trainer(options), "load_weights_only");
  options.load_weights_only = true;
  CHECK(Trainer(options).state().timestamp.batch == 0);
  CHECK(relative_error(all_weights(*options.model), all_weights(*source.model)) == 0);
  options.model = std::make_shared<Line>();
  CHECK_REFUSED(Trainer(options), directory / "w", "slope", "2.weight");
  options.load_strict = false;
  CHECK_REFUSED(Trainer(options), "none of their tensors");
  save_safetensors(directory / "w",
                   {{"offset", options.model->state_dict()["offset"]}, {"2.weight", ones({1})}});
  const Messages messages;
  const Trainer lenient(options);
  CHECK_MENTIONS(messages.text, "lacks", "slope", "unused", "2.weight");
}

TEST_CASE(
    "a loss that is not finite stops the run at its batch, with the weights and the log intact") {
  TrainerOptions options = tiny_run("5ep");
  const auto log = in_memory_logger();
  options.loggers = {log};
  options.callbacks = {on_event(Event::after_dataloader, [](State& state, Logger&) {
    if (state.timestamp.batch == 3) state.batch.inputs = state.batch.inputs * NAN;
  })};
  CHECK_FAILS(Trainer(options).fit(), "NaN", "batch 3");
  CHECK(all(isfinite(all_weights(*options.model))).item<bool>());
  CHECK(log->get_timeseries("loss/train/total").at("batch").size() == 4);
}

TEST_CASE("wrong options are refused before training") {
  CHECK_REFUSED(Trainer(TrainerOptions{}), "no model");
  CHECK_REFUSED(Trainer(tiny_run("0ep")), "max_duration", "greater than 0");
  for (const char* length : {"1dur", "5sec", "9tok"}) {
    CHECK_REFUSED(Trainer(tiny_run(length)), "max_duration", length);
  }
  TrainerOptions options = tiny_run("2ep");
  CHECK_REFUSED(Trainer({.model = options.model}).fit(), "train_dataloader");
  CHECK_REFUSED(Trainer({.model = options.model}).eval(), "eval_dataloader");
  options.scheduler = optim::linear_with_warmup({.t_warmup = "1ba", .t_max = "1ep"});
  CHECK_REFUSED(Trainer(options), "t_max");
  options.scheduler = optim::cosine_annealing_warm_restarts({.t_0 = "2ba", .t_mult = 0.5});
  CHECK_REFUSED(Trainer(options), "t_mult");
  options.optimizer = optim::sgd(tiny_run("1ep").model->parameters());
  CHECK_REFUSED(Trainer(options), "none of the model's parameters");
  options.grad_accum = 0;
  CHECK_REFUSED(Trainer(options), "grad_accum");
}

}  // namespace stretto::testing
