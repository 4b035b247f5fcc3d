#include "testing/resuming.h"

#include "stretto/algorithms/surgeries.h"

namespace stretto::testing {
namespace {

/// Halves the rate now and then, by a count and a tensor of its own.
class Meddler : public Callback {
 public:
  bool uses(Event event) const override { return event == Event::batch_end; }
  void persist(const StateArchive& archive) override {
    archive.keep("count", count_);
    archive.keep("losses", losses_);
  }
  void run_event(Event /*event*/, State& state, Logger& logger) override {
    losses_ = losses_.defined() ? losses_ + state.loss.detach() : state.loss.detach();
    logger.log_metrics({{name() + std::to_string(count_ % 2), losses_}});
    if (++count_ % 4 == 0) state.optimizer->set_lr(state.optimizer->lr() / 2);
  }

 private:
  int64_t count_ = 0;
  Tensor losses_;
};

TrainerOptions intricate_run(const TempDir& directory, const Time& max_duration) {
  TrainerOptions options = run_with_everything(directory.path(), max_duration);
  options.evaluators = {
      {.label = "a/b \xFF", .dataloader = tiny_loader(6, 6), .eval_interval = "2ba"}};
  options.callbacks.push_back(std::make_shared<Meddler>());
  options.precision = Precision::amp_fp16;
  options.loss_scaler = {.init_scale = 1e6, .growth_interval = 2};
  options.iteration_length = "2ep";
  options.compute_training_metrics = true;
  options.save_interval = "4ba";
  options.autoresume = true;
  return options;
}

int64_t batches_trained(TrainerOptions options) {
  return std::ssize(observe_fit(std::move(options), Event::batch_end, [](State&) { return 0; }));
}

}  // namespace

TEST_CASE("a run that pauses anywhere, and resumes, has the bits and the log of an unbroken one") {
  for (const char* length : {"2ep", "5ba"}) {
    const TempDir whole;
    const TrainerOptions unbroken = intricate_run(whole, length);
    Trainer(unbroken).fit();
    int pauses = 0;
    for (bool has_paused = true; has_paused; ++pauses) {
      INFO(length, ", pause ", pauses);
      const TempDir directory;
      TrainerOptions first = intricate_run(directory, length);
      pause_at(first, pauses + 1);
      {
        Trainer trainer(first);
        trainer.fit();
        has_paused = trainer.state().status == FitStatus::paused;
      }
      const TrainerOptions second = intricate_run(directory, length);
      Trainer(second).fit();
      CHECK(relative_error(all_weights(*second.model), all_weights(*unbroken.model)) == 0);
      CHECK(timeless_rows(directory.read("metrics.jsonl")) ==
            timeless_rows(whole.read("metrics.jsonl")));
    }
    CHECK(pauses > 12);
  }
}

TEST_CASE("a run that fails anywhere loses no row, doubles none, and loads no batch twice") {
  const TempDir whole;
  const auto run = [](const TempDir& directory) {
    TrainerOptions options = intricate_run(directory, "3ep");
    // An early stopper would save at each best, too.
    std::erase_if(options.callbacks,
                  [](const CallbackPtr& one) { return one->name() == "EarlyStopper"; });
    return options;
  };
  const TrainerOptions unbroken = run(whole);
  Trainer(unbroken).fit();
  for (int64_t last = 1; last <= 9; ++last) {
    CAPTURE(last);
    const TempDir directory;
    TrainerOptions first = run(directory);
    first.callbacks.push_back(on_event(Event::batch_checkpoint, [&](State& state, Logger&) {
      if (state.timestamp.batch == last) throw Error("the machine is gone");
    }));
    std::string run_id;
    {
      Trainer trainer(first);
      CHECK_FAILS(trainer.fit(), "gone");
      run_id = trainer.state().run_id;
    }
    const TrainerOptions second = run(directory);
    const Strings fetches =
        observe_fit(second, Event::after_dataloader, [](State& state) { return state.run_id; });
    CHECK(fetches == Strings(9 - (last - 1) / 4 * 4, run_id));
    CHECK(relative_error(all_weights(*second.model), all_weights(*unbroken.model)) == 0);
    CHECK(timeless_rows(directory.read("metrics.jsonl")) ==
          timeless_rows(whole.read("metrics.jsonl")));
  }
}

TEST_CASE("a paused trainer goes on with its next fit") {
  const TempDir whole;
  const TempDir directory;
  const TrainerOptions unbroken = run_with_everything(whole.path());
  Trainer(unbroken).fit();
  TrainerOptions options = run_with_everything(directory.path());
  options.save_folder.clear();
  options.should_pause = [count = 0]() mutable { return ++count % 3 == 0; };
  Trainer trainer(options);
  int fits = 0;
  for (; trainer.state().status != FitStatus::finished; ++fits) trainer.fit();
  CHECK(fits > 4);
  CHECK(relative_error(all_weights(*options.model), all_weights(*unbroken.model)) == 0);
}

TEST_CASE("a finished or stopped run stays so, unless it is given another duration") {
  const TempDir directory;
  const auto run = [&](const Time& length) {
    TrainerOptions options = run_with_everything(directory.path(), length);
    options.callbacks.push_back(on_event(Event::epoch_end, [](State& state, Logger&) {
      if (state.timestamp.epoch == 2) state.stop_training();
    }));
    options.autoresume = true;
    return options;
  };
  CHECK(batches_trained(run("1ep")) == 3);
  CHECK(batches_trained(run("1ep")) == 0);
  CHECK(batches_trained(run("5ep")) == 3);
  const std::string log = directory.read("metrics.jsonl");
  CHECK(batches_trained(run("5ep")) == 0);
  const size_t score = log.rfind("metrics/eval/CrossEntropy");
  const size_t row = log.rfind('{', score);
  CHECK(json::parse(log.substr(row, log.find('\n', score) - row))["metrics/eval/CrossEntropy"] ==
        Trainer(run("5ep")).state().eval_metric("CrossEntropy"));
  CHECK(directory.read("metrics.jsonl") == log);
  CHECK(batches_trained(run("7ba")) == 1);
  CHECK_REFUSED(batches_trained(run("1ep")), "already reached 2ep", "it was given 7ba");
}

TEST_CASE("a run that a stopper ended goes on without it") {
  const TempDir directory;
  TrainerOptions options = run_with_everything(directory.path());
  options.callbacks = {callbacks::threshold_stopper({.monitor = "Accuracy", .threshold = -1})};
  options.autoresume = true;
  CHECK(batches_trained(options) == 3);
  options.callbacks.clear();
  CHECK(batches_trained(options) == 6);
}

TEST_CASE("a program with several fits resumes in the right one") {
  const auto program = [](const TempDir& directory, int pause) {
    TrainerOptions options = run_with_everything(directory.path(), "4ba");
    options.autoresume = true;
    pause_at(options, pause);
    Trainer trainer(options);
    for (const FitOptions& fit : {FitOptions(),
                                  {.duration = "3ba", .scheduler = optim::constant({.alpha = 0.1})},
                                  {.duration = "1ep", .reset_time = true}}) {
      trainer.fit(fit);
      if (trainer.state().status == FitStatus::paused) break;
      trainer.eval({.label = "between"});
    }
    return all_weights(*options.model);
  };
  const TempDir whole;
  const Tensor expected = program(whole, 0);
  for (int pause = 1; pause <= 21; ++pause) {
    CAPTURE(pause);
    const TempDir directory;
    program(directory, pause);
    CHECK(relative_error(program(directory, 0), expected) == 0);
    CHECK(timeless_rows(directory.read("metrics.jsonl")) ==
          timeless_rows(whole.read("metrics.jsonl")));
  }
}

TEST_CASE("a resumed run may differ from the saved one, and says how") {
  const TempDir directory;
  Trainer(run_with_everything(directory.path(), "4ba")).fit();
  const TempDir second;
  TrainerOptions options = run_with_everything(second.path(), "3ep");
  options.load_path = directory / "checkpoints/latest-rank0.safetensors";
  options.save_overwrite = true;
  const Messages messages;
  const auto first = [&](const auto& observe) {
    return observe_fit(options, Event::batch_start, observe).at(0);
  };

  SUBCASE("in its duration and its rate") {
    options.optimizer = optim::adamw(options.model->parameters(), {.lr = 0.005});
    CHECK(Trainer(options).state().changed_settings ==
          Strings{"max_duration: 4ba -> 3ep", "optimizer.lr: 0.02 -> 0.005"});
    CHECK(first([](State& state) { return state.optimizer->lr(); }) ==
          doctest::Approx(0.005 * std::pow(0.8, 4.0 / 3)).scale(0));
    CHECK_MENTIONS(messages.text, "after 4 batches", "optimizer.lr: 0.02 -> 0.005",
                   "learning rate goes on from 0.0037");
  }
  SUBCASE("in its optimizer") {
    options.optimizer = optim::sgd(options.model->parameters(), {.momentum = 0.9});
    CHECK(first([](State& state) {
            return state.optimizer->parameter_states()[0].at("step").item();
          }) == 0);
    CHECK_MENTIONS(messages.text, "optimizer: AdamW -> SGD", "afresh for every parameter");
  }
  SUBCASE("in its batch size") {
    options.train_dataloader =
        data::loader(options.train_dataloader->dataset(), {.batch_size = 2, .shuffle = true});
    CHECK(first([](State& state) { return state.timestamp.batch_in_epoch; }) == 3);
    CHECK_MENTIONS(messages.text, "train_batch_size: 6 -> 2");
    CHECK(first([](State& state) { return state.optimizer->lr(); }) ==
          doctest::Approx(0.02 * std::pow(0.8, 4.0 / 3)).scale(0));
  }
  SUBCASE("but not by having nothing left to train") {
    options.max_duration = "4ba";
    CHECK_REFUSED(Trainer(options).fit(), "4ba", "has been reached");
  }
  SUBCASE("in what it takes from the checkpoint") {
    const std::string run_id = Trainer(options).state().run_id;
    options.load_ignore_keys = {"state/model/6.*", "timestamp", "run_id", "nothing"};
    options.model = run_with_everything("").model;
    options.optimizer = optim::adamw(options.model->parameters());
    const Tensor head = clone(options.model->state_dict().at("6.weight"));
    const Trainer trainer(options);
    CHECK((trainer.state().timestamp.batch == 0 && trainer.state().run_id != run_id));
    CHECK(relative_error(options.model->state_dict().at("6.weight"), head) == 0);
    const std::vector<StateDict> states = options.optimizer->parameter_states();
    CHECK((states.front().at("step").item() == 4 && states.back().at("step").item() == 0));
    CHECK_MENTIONS(messages.text, "matches nothing\n", "afresh for 6.weight, 6.bias");
  }
}

TEST_CASE("surgery that the weights depend on is applied again") {
  const TempDir directory;
  Trainer trained(run_with_everything(directory.path(), "2ba"));
  trained.fit();
  trained.save_weights("weights");
  const Tensor expected = trained.predict()[0];
  for (const char* file : {"weights", "checkpoints/latest-rank0.safetensors"}) {
    TrainerOptions options{.model = run_with_everything("").model,
                           .eval_dataloader = tiny_loader(8, 8),
                           .load_path = directory / file,
                           .load_weights_only = true};
    const Messages messages;
    options.load_exclude_algorithms = {"blurpool"};
    CHECK(relative_error(Trainer(options).predict()[0], expected) > 1e-3);
    options.load_exclude_algorithms.clear();
    CHECK(relative_error(Trainer(options).predict()[0], expected) == 0);
    options.algorithms = {algorithms::blurpool({.min_channels = 3})};
    const Trainer with_other_options(options);
    CHECK_MENTIONS(messages.text, "applied BlurPool", "blur_first as 'false', not 'true'");
  }

  struct Unregistered : Algorithm {
    void apply(Event /*event*/, State& /*state*/, Logger& /*logger*/) override {}
    bool is_required_on_load() const override { return true; }
  };
  TrainerOptions options = tiny_run("1ba");
  options.algorithms = {std::make_shared<Unregistered>()};
  Trainer(options).save_checkpoint(directory / "own");
  options = tiny_run("1ba");
  options.load_path = directory / "own";
  CHECK_REFUSED(Trainer(options), "Unregistered", "load_exclude_algorithms");
}

TEST_CASE("the committed checkpoint of format 1 opens whole, and trains on as it did") {
  const TempDir directory;
  TrainerOptions options = run_with_everything(directory.path(), "3ep");
  options.algorithms.erase(options.algorithms.begin() + 1);  // The checkpoint brings BlurPool back.
  options.load_path = STRETTO_SOURCE_DIR "/tests/fixtures/checkpoint-v1.safetensors";
  Trainer trainer(options);
  const State& state = trainer.state();
  CHECK(
      (state.timestamp.batch == 4 && state.timestamp.sample == 23 && state.run_name == "fixture"));
  CHECK(state.eval_metrics.at("eval").size() == 2);
  CHECK(std::ranges::all_of(state.changed_settings,
                            [](const std::string& line) { return line.starts_with("threads"); }));
  trainer.fit();
  const StateDict last =
      load_safetensors(state.last_checkpoint).tensors;  // The model has the best.
  const StateDict expected =
      load_safetensors(STRETTO_SOURCE_DIR "/tests/fixtures/checkpoint-v1-trained-on.safetensors")
          .tensors;
  for (const auto& [name, value] : state.model->state_dict()) {
    CHECK_MESSAGE(relative_error(last.at(name), expected.at(name)) < 1e-4, name);
  }
}

}  // namespace stretto::testing
