#include "stretto/trainer/callbacks.h"

#include <cmath>

#include "testing/resuming.h"

namespace stretto::testing {
namespace {

/// Its metric, `name`, takes the given values after each of its epochs of two batches.
TrainerOptions scripted_run(const std::string& name, const Doubles& values) {
  TrainerOptions options = tiny_run({static_cast<double>(values.size()), TimeUnit::epoch});
  const auto value = std::make_shared<double>();
  options.metrics = {metrics::mean_of(
      name, [value](const Tensor&, const Batch&) { return full({}, *value, {DType::float64}); },
      name == "Score" ? Comparison::greater : Comparison::automatic)};
  options.callbacks = {on_event(Event::batch_start, [=](State& state, Logger&) {
    *value = values.at(state.timestamp.epoch);
  })};
  return options;
}

int64_t stops_after(TrainerOptions options, const CallbackPtr& stopper) {
  options.callbacks.push_back(stopper);
  Trainer trainer(options);
  trainer.fit();
  return trainer.state().timestamp.batch;
}

/// Each batch seems to take 100 seconds, and each evaluation 50.
std::shared_ptr<InMemoryLogger> log_of_slow_run(const CallbackPtr& callback) {
  TrainerOptions options = tiny_run("4ep");
  auto log = in_memory_logger();
  options.loggers = {log};
  options.callbacks = {
      on_event(Event::after_train_batch,
               [](State& state, Logger&) { state.timestamp.total_wct += 100; }),
      on_event(Event::eval_start, [](State& state, Logger&) { state.eval_seconds += 50; }),
      callback};
  Trainer(options).fit();
  return log;
}

double last_value(const InMemoryLogger& log, const std::string& key) {
  return log.get_timeseries(key).at(key).back();
}

}  // namespace

TEST_CASE("the early stopper stops once the time since the best exceeds its patience") {
  const Doubles values{1, 3, 3.05, 2, 3, 9, 9};
  const auto stop = [&](const callbacks::EarlyStopperOptions& options) {
    return stops_after(scripted_run(options.monitor, values), callbacks::early_stopper(options));
  };
  CHECK(stop({.monitor = "Score"}) == 10);
  CHECK(stop({.monitor = "Score", .min_delta = 0.1}) == 8);
  CHECK(stop({.monitor = "Score", .patience = "2ep"}) == 14);
  CHECK(stop({.monitor = "Score", .patience = "1ba"}) == 8);
  CHECK(stop({.monitor = "WordError"}) == 6);
  CHECK(stop({.monitor = "WordError", .comp = Comparison::greater}) == 10);
  CHECK(stop({.monitor = "Score", .dataloader_label = "train", .patience = "0ba"}) == 2);
  CHECK_REFUSED(stops_after(tiny_run("1ep"), callbacks::early_stopper({.monitor = "Acuracy"})),
                "did you mean 'Accuracy'");
  CHECK_REFUSED(stop({.monitor = "Score", .dataloader_label = "val"}),
                "no evaluator is labelled 'val'");
}

TEST_CASE("the early stopper remembers its best across a resume") {
  const TempDir directory;
  const auto run = [&](int pause) {
    TrainerOptions options = scripted_run("Score", {5, 1, 2, 3, 4});
    options.save_folder = directory.path().string();
    options.autoresume = true;
    pause_at(options, pause);
    return stops_after(options, callbacks::early_stopper({.monitor = "Score"}));
  };
  CHECK(run(6) == 3);
  CHECK(run(0) == 6);
}

TEST_CASE("the threshold stopper stops once a metric is strictly past it") {
  const auto stop = [](const callbacks::ThresholdStopperOptions& options) {
    return stops_after(scripted_run(options.monitor, {4, 5, 6, 3, 2}),
                       callbacks::threshold_stopper(options));
  };
  CHECK(stop({.monitor = "Score", .threshold = 5}) == 6);
  CHECK(stop({.monitor = "Loss", .threshold = 4}) == 8);
  CHECK(stop({.monitor = "Score", .dataloader_label = "train", .threshold = 4}) == 4);
  CHECK(stop({.monitor = "Score",
              .dataloader_label = "train",
              .threshold = 4,
              .stop_on_batch = true}) == 3);
}

TEST_CASE("the speed monitor and the runtime estimator work from the run's clocks") {
  const auto about = [](double value) { return doctest::Approx(value).epsilon(0.02).scale(0); };
  const auto speed =
      log_of_slow_run(callbacks::speed_monitor({3, callbacks::ClockUnit::minutes, 1000, 400}));
  CHECK(speed->get_timeseries("throughput/samples_per_sec").at("batch").front() == 4);
  CHECK(last_value(*speed, "throughput/samples_per_sec") == about(0.04));
  CHECK(last_value(*speed, "throughput/device/mfu") == about(0.1));
  CHECK(last_value(*speed, "time/total") == about(950.0 / 60));

  const Doubles left = log_of_slow_run(callbacks::runtime_estimator())
                           ->get_timeseries("time/remaining_estimate")
                           .at("time/remaining_estimate");
  CHECK(left.at(0) == about(600));
  CHECK(left.at(1) == about(500 + 3 * 50));
  CHECK(left.back() == about(50));
}

TEST_CASE("the memory monitor sees what tensors hold") {
  const Tensor ballast = empty({25'000'000});
  const auto log = log_of_slow_run(callbacks::memory_monitor());
  const double held = last_value(*log, "memory/current_allocated_mem");
  CHECK((held >= 0.1 && held < 0.2));
  CHECK(last_value(*log, "memory/peak_allocated_mem") >= held);
  CHECK(last_value(*log, "memory/peak_reserved_mem") >=
        last_value(*log, "memory/current_reserved_mem"));
}

TEST_CASE("the NaN monitor says where the trouble began") {
  const auto spoil = [](Event event, const std::function<void(State&)>& action) {
    TrainerOptions options = tiny_run("1ep");
    options.callbacks = {on_event(event, [=](State& state, Logger&) { action(state); }),
                         callbacks::nan_monitor()};
    Trainer(options).fit();
  };
  CHECK_FAILS(spoil(Event::batch_start,
                    [](State& state) { state.batch.inputs = state.batch.inputs * NAN; }),
              "batch 0", "nor are the inputs");
  CHECK_FAILS(spoil(Event::batch_end,
                    [](State& state) { fill_(state.model->state_dict().at("2.bias"), NAN); }),
              "batch 1", "parameter 2.bias");
  CHECK_FAILS(spoil(Event::after_loss, [](State& state) { state.loss = state.loss / 0; }),
              "check the loss function");
}

}  // namespace stretto::testing
