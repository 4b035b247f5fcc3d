#include "testing/training.h"

namespace stretto::testing {
namespace {

Integers batches_at(const TrainerOptions& options, Event event) {
  return observe_fit(options, event, [](State& state) { return state.timestamp.batch; });
}

Doubles rates_of(const TrainerOptions& options) {
  return observe_fit(options, Event::batch_start,
                     [](State& state) { return state.optimizer->lr(); });
}

/// Words of unequal lengths, which no tensor could stack.
using Words = std::vector<std::string>;

class WordList : public data::Dataset {
 public:
  int64_t size() const override { return 10; }
  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    return {.custom = std::string(index + 1, 'a')};
  }
};

const Words& words_of(const Batch& batch) { return std::any_cast<const Words&>(batch.custom); }

/// Learns that a word's length is twice its weight times that length.
class WordModel : public nn::MultiLossModel {
 public:
  Tensor forward_batch(const Batch& batch) override { return lengths(batch) * weight_; }
  std::map<std::string, Tensor> losses(const Tensor& outputs, const Batch& batch) override {
    return {{"fit", square(2 * outputs - lengths(batch)) * 0.01}, {"size", square(weight_) * 0.1}};
  }

 private:
  static Tensor lengths(const Batch& batch) {
    Floats sizes;
    for (const std::string& word : words_of(batch))
      sizes.push_back(static_cast<float>(word.size()));
    return tensor(sizes);
  }

  Tensor weight_ = add_parameter("weight", ones({}));
};

TrainerOptions word_run(const Time& max_duration) {
  const auto collate = [](const std::vector<data::Sample>& samples) {
    Words words;
    for (const data::Sample& sample : samples)
      words.push_back(std::any_cast<std::string>(sample.custom));
    return Batch{.custom = words};
  };
  const auto split_words = [](const Batch& batch, int64_t size) {
    const Words& words = words_of(batch);
    std::vector<Batch> pieces;
    for (int64_t first = 0; first < std::ssize(words); first += size) {
      const int64_t count = std::min(size, std::ssize(words) - first);
      pieces.push_back({.custom = Words(words.begin() + first, words.begin() + first + count),
                        .custom_size = count});
    }
    return pieces;
  };
  const auto count_letters = [](const Batch& batch) {
    int64_t letters = 0;
    for (const std::string& word : words_of(batch)) letters += std::ssize(word);
    return letters;
  };
  return {.model = std::make_shared<WordModel>(),
          .train_dataloader =
              data::loader(std::make_shared<WordList>(), {.batch_size = 5, .collate = collate}),
          .train_data_spec = {.split_batch = split_words, .count_tokens = count_letters},
          .max_duration = max_duration};
}

/// Runs out of memory on more than `most` samples, after a batch norm and dropout have had their
/// turn.
TrainerOptions cramped_run(int64_t most, bool in_backward) {
  const auto check = [most](const Tensor& x) {
    if (x.size(0) > most) throw OutOfMemory("no room");
    return x;
  };
  const nn::ModulePtr narrow = nn::function([=](const Tensor& x) {
    if (!in_backward || !is_grad_enabled()) return check(x);
    return record("narrow", {x}, x, [=](const Tensor& grad, const BackwardContext&) {
      return Gradients{check(grad)};
    });
  });
  TrainerOptions options = tiny_run("2ep");
  options.model = nn::classifier(
      nn::sequential({nn::batch_norm({.num_features = 3}), nn::dropout(0.3), narrow,
                      nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({3, 10})}));
  fill_with_patterns(*options.model);
  options.train_dataloader = options.eval_dataloader =
      data::loader(options.train_dataloader->dataset(), {.batch_size = 8});
  options.seed = 1;
  return options;
}

}  // namespace

TEST_CASE("evaluations come by epochs, by batches, by both, or when asked") {
  TrainerOptions options = tiny_run("4ep");
  options.validate_every_n_epochs = 3;
  CHECK(batches_at(options, Event::eval_end) == Integers{6, 8});
  options.validate_every_n_batches = 5;
  CHECK(batches_at(options, Event::eval_end) == Integers{5, 6, 8});
  options.validate_every_n_batches = 2;
  CHECK(batches_at(options, Event::eval_end) == Integers{2, 4, 6, 8});
  options.validate_every_n_epochs = options.validate_every_n_batches = -1;
  CHECK(batches_at(options, Event::eval_end).empty());
  options.evaluators = {
      {.label = "odd", .dataloader = tiny_loader(), .when = [](const State& state, Event event) {
         return event == Event::batch_end && state.timestamp.batch % 4 == 1;
       }}};
  CHECK(batches_at(options, Event::eval_end) == Integers{1, 5});
  options.eval_interval = "2ba";
  CHECK_REFUSED(Trainer(options), "not both");
}

TEST_CASE("an interval in seconds follows the training clock") {
  TrainerOptions options = tiny_run("3ep");
  options.eval_interval = "1h";
  options.callbacks = {on_event(Event::batch_start,
                                [](State& state, Logger&) { state.timestamp.total_wct += 1500; })};
  CHECK(batches_at(options, Event::eval_end) == Integers{3, 5, 6});
}

TEST_CASE("durations and intervals may count tokens and iterations") {
  // The two batches of an epoch have 15 and 40 letters.
  TrainerOptions options = word_run("100tok");
  options.scheduler = optim::linear({.alpha_i = 10, .t_max = "100tok"});
  CHECK(relative_error(tensor(rates_of(options)), tensor({1.0, 0.85, 0.45, 0.3})) < 1e-12);
  options.scheduler = {};
  options.max_duration = "3iter";
  CHECK_REFUSED(Trainer(options), "iteration_length");
  options.iteration_length = "2ep";
  CHECK(batches_at(options, Event::iteration_end) == Integers{4, 8, 12});
  options.iteration_length = "40tok";
  CHECK(batches_at(options, Event::iteration_start) == Integers{0, 2, 4});
  options.evaluators = {{.dataloader = options.train_dataloader, .eval_interval = "2iter"}};
  CHECK(batches_at(options, Event::eval_end) == Integers{4, 6});
  options.evaluators[0].eval_interval = "60tok";
  CHECK(batches_at(options, Event::eval_end) == Integers{3, 5, 6});
}

TEST_CASE("batches of a user's own type are collated, cut and weighed, and each loss is logged") {
  const auto train = [](std::optional<CountOrAuto> size, bool by_tokens) {
    TrainerOptions options = word_run("3ba");
    const auto log = in_memory_logger();
    options.loggers = {log};
    options.device_train_microbatch_size = size;
    options.accumulate_train_batch_on_tokens = by_tokens;
    Trainer(options).fit();
    return log->records().front().values;
  };
  const MetricValues whole = train({}, false);
  CHECK(whole.at("loss/train/fit") == doctest::Approx(0.11));
  CHECK(whole.at("loss/train/total") == doctest::Approx(0.21));
  CHECK(whole.at("time/token") == 0);
  CHECK(train(2, false).at("loss/train/fit") == doctest::Approx(0.11));
  CHECK(train(4, true).at("loss/train/fit") == doctest::Approx((10 * 0.075 + 5 * 0.25) / 15));

  TrainerOptions options = word_run("1ba");
  options.train_data_spec = {};
  options.grad_accum = 2;
  CHECK_REFUSED(Trainer(options).fit(), "split_batch");
  CHECK_FAILS(data::loader(std::make_shared<WordList>(), {})->batch(0, 0), "collate");
}

TEST_CASE("device transforms come first, for training, evaluation and prediction") {
  const DataSpec spec = normalize_on_device({.mean = {1, 2, 3}, .std = {2}});
  const Tensor raw = tiny_loader()->batch(0, 0).inputs;
  const Tensor expected = (raw - tensor({1.0F, 2.0F, 3.0F}, {3, 1, 1})) / 2;
  TrainerOptions options = tiny_run("1ba");
  options.train_data_spec = options.eval_data_spec = spec;
  for (const Event event : {Event::after_dataloader, Event::eval_batch_start}) {
    CHECK(relative_error(
              observe_fit(options, event, [](State& state) { return state.batch.inputs; })[0],
              expected) == 0);
  }
  Trainer trainer(options);
  const std::vector<Tensor> outputs = trainer.predict();
  CHECK((outputs.size() == 2 && trainer.state().predict_timestamp.sample == 8 &&
         !outputs[0].requires_grad()));
  CHECK(relative_error(outputs[0], options.model->forward(expected)) == 0);
  CHECK(
      relative_error(trainer.predict({.dataloader = tiny_loader(), .subset_num_batches = 1}).at(0),
                     options.model->forward(raw)) == 0);
  CHECK(trainer.predict({.return_outputs = false}).empty());
}

TEST_CASE("evaluators have their own labels, metrics and subsets") {
  TrainerOptions options = tiny_run("1ep");
  const MetricPtr own =
      metrics::mean_of("Label", [](const Tensor&, const Batch& batch) { return batch.targets; });
  options.evaluators = {
      {.label = "other", .dataloader = tiny_loader(), .metrics = {own}, .subset_num_batches = 1}};
  Trainer trainer(options);
  CHECK(trainer.eval({.label = "other"}) ==
        MetricValues{{"Label", mean(to(label_pattern({4}, 1, 10), DType::float64)).item()}});
  CHECK(!trainer.state().eval_metrics.contains("eval"));
  CHECK(trainer.eval().contains("Accuracy"));
  CHECK_REFUSED(trainer.eval({.label = "third"}), "third");
  options.evaluators[0].label = "eval";
  CHECK_REFUSED(Trainer(options), "both labelled");
}

TEST_CASE("uneven microbatches give the whole batch's gradient") {
  const auto gradient = [](std::optional<CountOrAuto> size) {
    TrainerOptions options = tiny_run("1ba");
    options.model->to(DType::float64);
    options.train_dataloader = data::loader(
        data::tensors(pattern({7, 3, 4, 4}, 0), label_pattern({7}, 1, 10)), {.batch_size = 7});
    options.eval_dataloader = nullptr;
    options.device_train_microbatch_size = size;
    return observe_fit(options, Event::after_train_batch,
                       [](State& state) { return clone(state.model->parameters()[0].grad()); })[0];
  };
  for (const int size : {1, 3, 5, 100}) CHECK(relative_error(gradient(size), gradient({})) < 1e-14);
}

TEST_CASE("auto microbatches end as if the size that fits had been given") {
  for (const bool in_backward : {false, true}) {
    TrainerOptions given = cramped_run(3, in_backward);
    given.device_train_microbatch_size = given.device_eval_microbatch_size = 2;
    Trainer expected(given);
    expected.fit();

    TrainerOptions options = cramped_run(3, in_backward);
    options.device_eval_microbatch_size = "auto";
    CHECK_THROWS_AS(Trainer(cramped_run(3, in_backward)).fit(), OutOfMemory);
    (in_backward ? options.grad_accum : options.device_train_microbatch_size.emplace()) = "auto";
    const Messages messages;
    Trainer trainer(options);
    trainer.fit();
    CHECK(relative_error(all_weights(*options.model), all_weights(*given.model)) == 0);
    CHECK(trainer.state().eval_metrics == expected.state().eval_metrics);
    CHECK_MENTIONS(messages.text, "now have 4", "now have 2");
  }
  TrainerOptions options = cramped_run(0, false);
  options.grad_accum = "auto";
  CHECK_FAILS(Trainer(options).fit(), "one sample", "no room");
}

TEST_CASE("when evaluations happen makes no difference to training") {
  const auto train = [](const Time& interval) {
    TrainerOptions options = cramped_run(8, false);
    options.eval_interval = interval;
    options.callbacks = {on_event(Event::eval_batch_start, [](State&, Logger&) { rand({3}); })};
    Trainer(options).fit();
    return all_weights(*options.model);
  };
  CHECK(relative_error(train("1ba"), train("0ba")) == 0);
}

TEST_CASE("the schedule can be stretched, and stepped by epochs") {
  TrainerOptions options = tiny_run("4ep");
  options.optimizer = optim::sgd(options.model->parameters(), {.lr = 1});
  options.scale_schedule_ratio = 0.5;
  CHECK_REFUSED(Trainer(options), "needs a scheduler");
  options.scheduler = optim::multistep({.milestones = {"3ep"}, .gamma = 0.5});
  CHECK(rates_of(options) == Doubles{1, 1, 1, 0.5});
  options.scheduler = optim::linear();
  CHECK(rates_of(options) == Doubles{1, 0.75, 0.5, 0.25});
  options.step_schedulers_every_batch = false;
  CHECK(rates_of(options) == Doubles{1, 1, 0.5, 0.5});
  options.scale_schedule_ratio = 0.1;
  CHECK_REFUSED(Trainer(options), "leaves nothing");
}

TEST_CASE("clipping sees gradients at their true size, and ignores those of earlier steps") {
  const auto norm_after = [](Precision precision) {
    TrainerOptions options = tiny_run("1ba");
    options.precision = precision;
    options.loss_scaler.init_scale = 256;
    options.grad_clip_norm = 0.01;
    Trainer(options).fit();
    const std::vector<Tensor> parameters = options.model->parameters();
    return sqrt(sum(square(parameters[0].grad())) + sum(square(parameters[1].grad()))).item();
  };
  CHECK(norm_after(Precision::fp32) == doctest::Approx(0.01).epsilon(1e-5).scale(0));
  CHECK(norm_after(Precision::amp_fp16) == doctest::Approx(0.01).epsilon(1e-5).scale(0));

  const Tensor a = zeros({1}).set_requires_grad();
  const Tensor b = zeros({1}).set_requires_grad();
  const optim::OptimizerPtr optimizer = optim::sgd({a, b});
  sum(3 * a + 4 * b).backward();
  CHECK((optimizer->clip_grad_norm(10).item() == 5 && a.grad().item() == 3));
  b.clear_grad();
  CHECK(optimizer->clip_grad_norm(10).item() == 3);
}

TEST_CASE("options can be given in any order, and the others keep their defaults") {
  const TrainerOptions usual = tiny_run("1ep");
  Trainer trainer(options_with([&](auto& o) {
    o.max_duration = "3ba";
    o.optimizer =
        optim::sgd(usual.model->parameters(), options_with([](auto& sgd) { sgd.lr = 0.25; }));
    o.train_dataloader = usual.train_dataloader;
    o.model = usual.model;
  }));
  trainer.fit();
  CHECK(trainer.state().timestamp.batch == 3);
  CHECK(trainer.state().scale_schedule_ratio == 1);
}

}  // namespace stretto::testing
