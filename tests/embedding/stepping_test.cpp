#include <thread>

#include "stretto/algorithms/all.h"
#include "stretto/core/safetensors.h"
#include "testing/files.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

class EventList : public Callback {
 public:
  void run_event(Event event, State& state, Logger& /*logger*/) override {
    events.push_back(to_string(event) + " " + std::to_string(state.timestamp.batch));
  }

  Strings events;
};

struct Fitted {
  Strings events;
  Doubles weights;
  Doubles losses;
};

Fitted fitted_by(const std::function<void(Trainer&)>& drive) {
  TrainerOptions options = run_with_methods({active_method("mixup"), active_method("ema")}, "2ep");
  const auto list = std::make_shared<EventList>();
  const auto history = in_memory_logger();
  options.callbacks = {list};
  options.loggers = {history};
  options.seed = 5;
  options.eval_interval = "2ba";
  Trainer trainer(options);
  drive(trainer);
  CHECK((trainer.state().status == FitStatus::finished));
  return {list->events, all_weights(*options.model).to_vector<double>(),
          history->get_timeseries("loss/train/total").at("loss/train/total")};
}

}  // namespace

TEST_CASE("stepping gives the events, the losses and the weights of one fit") {
  const Fitted whole = fitted_by([](Trainer& trainer) { trainer.fit(); });
  const Fitted stepped = fitted_by([](Trainer& trainer) {
    int64_t steps = 1;
    for (; trainer.step(); ++steps) {
      CHECK(trainer.state().timestamp.batch == steps);
      CHECK((trainer.state().status == FitStatus::paused));
      randn({3});  // What the host does in between changes nothing.
      trainer.state().model->eval();
    }
    CHECK(steps == 6);
    CHECK(!trainer.step());
  });
  const Fitted mixed = fitted_by([](Trainer& trainer) {
    const NoGrad no_grad;
    trainer.start_fit({});
    trainer.step();
    std::thread([&] { trainer.step(); }).join();
    trainer.fit();
  });
  for (const Fitted& other : {stepped, mixed}) {
    CHECK(other.events == whole.events);
    CHECK(other.losses == whole.losses);
    CHECK((other.weights == whole.weights));
  }
}

TEST_CASE("an evaluation that fails between steps leaves EMA's training weights alone") {
  const Fitted whole = fitted_by([](Trainer& trainer) { trainer.fit(); });
  const Fitted stepped = fitted_by([](Trainer& trainer) {
    for (int i = 0; i < 3; ++i) trainer.step();
    const auto misshapen = data::loader(data::tensors(zeros({2, 7}), label_pattern({2}, 1, 2)), {});
    CHECK_THROWS_AS(trainer.eval({.dataloader = misshapen}), Error);
    while (trainer.step()) {
    }
  });
  CHECK(stepped.losses == whole.losses);
}

TEST_CASE("weights() is what save_weights saves") {
  const TempDir directory;
  Trainer trainer(run_with_methods({active_method("ema")}, "2ep"));
  for (int i = 0; i < 3; ++i) trainer.step();
  trainer.save_weights(directory / "saved");
  const auto [name, parameter] = trainer.state().model->named_parameters().back();
  const Floats exported = trainer.weights().at(name).to_vector();
  CHECK(exported == load_safetensors(directory / "saved").tensors.at(name).to_vector());
  CHECK(exported != parameter.to_vector());
}

TEST_CASE("a step restores the mode of each module, whatever the host has done") {
  const TrainerOptions options = tiny_run("2ep");
  const nn::ModulePtr frozen = options.model->named_modules().back().second;
  TrainerOptions freezing = options;
  freezing.callbacks = {on_event(Event::fit_start, [&](State&, Logger&) { frozen->eval(); })};
  Trainer trainer(freezing);
  trainer.start_fit({});
  options.model->eval();
  trainer.step();
  CHECK((options.model->is_training() && !frozen->is_training()));
}

TEST_CASE("between steps a trainer evaluates, saves, takes new options and closes") {
  const TempDir directory;
  TrainerOptions options = tiny_run("3ep");
  options.run_directory = directory.path();
  options.save_folder = "saved";
  options.save_interval = "1ba";
  Trainer trainer(options);
  trainer.step();
  CHECK(trainer.eval().contains("Accuracy"));
  trainer.save_checkpoint("first.safetensors");
  trainer.fit({.duration = "2ba"});
  CHECK(trainer.state().timestamp.batch == 3);
  trainer.start_fit({.duration = "2ba"});
  CHECK(trainer.state().timestamp.batch == 3);
  for (int frame = 0; frame < 9; ++frame) trainer.step();
  CHECK(trainer.state().timestamp.batch == 5);
  trainer.start_fit({.duration = "2ba"});
  CHECK(trainer.step());
  trainer.close();
  CHECK(fs::exists(directory / "saved/ep3-ba6-rank0.safetensors"));
  CHECK_REFUSED(trainer.step(), "step", "closed");

  TrainerOptions again = tiny_run("3ep");
  again.load_path = directory / "first.safetensors";
  Trainer resumed(again);
  resumed.fit();
  Trainer unbroken(tiny_run("3ep"));
  unbroken.fit();
  CHECK(all_weights(*resumed.state().model).to_vector() ==
        all_weights(*unbroken.state().model).to_vector());
}

TEST_CASE("a step that is stopped, fails or is called from within ends the loop") {
  TrainerOptions options = tiny_run("2ep");
  Trainer* self = nullptr;
  options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
    if (state.timestamp.batch == 2) self->step();
  })};
  Trainer trainer(options);
  self = &trainer;
  std::stop_source stop;  // NOLINT(misc-const-correctness): only libstdc++ allows const.
  trainer.start_fit({.stop_token = stop.get_token()});
  CHECK(trainer.step());
  stop.request_stop();
  CHECK(!trainer.step());
  CHECK((trainer.state().status == FitStatus::paused && trainer.state().timestamp.batch == 1));
  CHECK_REFUSED(trainer.step(), "already in a fit");
  CHECK((trainer.state().status == FitStatus::failed));
}

TEST_CASE("the profiler does not record what the host does between steps") {
  class Names : public TraceHandler {
   public:
    void handle(const Trace& trace, const State& /*state*/) override {
      for (const TraceSpan& span : trace.spans) text += span.name + " ";
    }
    std::string text;
  };
  const auto names = std::make_shared<Names>();
  TrainerOptions options = tiny_run("4ep");
  options.profiler = ProfilerOptions{};
  options.profiler->warmup = 0;
  options.profiler->trace_handlers = {names};
  {
    Trainer trainer(options);
    for (int i = 0; i < 3 && trainer.step(); ++i) erf(ones({2}));
  }
  CHECK_MENTIONS(names->text, "matmul");
  CHECK(names->text.find("erf") == std::string::npos);
}

}  // namespace stretto::testing
