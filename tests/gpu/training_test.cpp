#include "gpu/training.h"

#include <algorithm>
#include <cmath>

#include "stretto/nn/weights.h"
#include "testing/files.h"
#include "testing/on_any_device.h"

namespace stretto::testing {
namespace {

double worst_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  return max(abs(tensor(actual) / tensor(expected) - 1)).item();
}

}  // namespace

TEST_CASE("a ResNet with the three algorithms trains as on the CPU") {
  const std::vector<double> expected = logged_values(small_resnet_run(Device::cpu(), "10ba"));
  REQUIRE(expected.size() == 10);
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::amp_fp16, Precision::amp_bf16}) {
    const std::vector<double> losses = logged_values(small_resnet_run(gpu, "10ba", precision));
    const double first = std::abs(losses[0] / expected[0] - 1);
    MESSAGE(to_string(precision), ": relative error of the first loss ", first,
            ", and of the worst ", worst_error(losses, expected));
    if (precision == Precision::fp32) CHECK(first < 1e-5);
    if (precision != Precision::fp32) CHECK(worst_error(losses, expected) > 1e-6);  // It did round.
    CHECK(worst_error(losses, expected) < (precision == Precision::amp_bf16 ? 0.03 : 0.01));
  }
}

TEST_CASE("graphs give the bits of eager steps while the rate and the shapes change") {
  for (const Precision precision : {Precision::fp32, Precision::amp_fp16}) {
    const auto train = [precision](bool capture_graphs) {
      TrainerOptions options = small_resnet_run(gpu, "4ep", precision);
      options.capture_graphs = capture_graphs;
      options.deterministic_mode = true;
      options.compute_training_metrics = true;
      options.grad_accum = precision == Precision::fp32 ? 1 : 2;
      options.eval_dataloader = data::loader(small_images(4), {.batch_size = 4});
      const auto log = in_memory_logger();
      options.loggers = {log};
      const auto host_steps = std::make_shared<HostSteps>();
      options.callbacks = {host_steps};
      std::vector<Tensor> seen = observe_fit(options, Event::batch_end,
                                             [](State& state) { return state.outputs.detach(); });
      CHECK(host_steps->count == (capture_graphs ? 8 : 20));  // Two for each of four shapes.
      for (Tensor& outputs : seen)
        outputs = to(flatten(to(outputs, DType::float64)), Device::cpu());
      for (const char* key :
           {"loss/train/total", "metrics/train/CrossEntropy", "metrics/eval/CrossEntropy"}) {
        seen.push_back(tensor(log->get_timeseries(key)[key]));
      }
      seen.push_back(to(all_weights(*options.model), Device::cpu()));
      return concatenate(seen);
    };
    const Messages messages;
    CHECK(relative_error(train(true), train(false)) == 0);
    CHECK(messages.text.find("eagerly") == std::string::npos);
  }
}

TEST_CASE("an overflow skips one step and halves the scale") {
  check_forced_overflow(gpu, false);
  check_forced_overflow(gpu, true);
}

TEST_CASE("a graph follows a callback that freezes a layer or sets the rate") {
  const auto train = [](bool capture_graphs) {
    TrainerOptions options = tiny_run("6ep");
    options.model = nn::classifier(nn::sequential(
        {nn::flatten(), nn::linear({48, 8}), nn::dropout(0.2), nn::linear({8, 10})}));
    fill_with_patterns(*options.model);
    options.capture_graphs = capture_graphs;
    options.seed = 1;
    const auto host_steps = std::make_shared<HostSteps>();
    options.callbacks = {
        host_steps, on_event(Event::batch_end, [](State& state, Logger&) {
          CHECK(state.model->parameters().back().grad().defined());
          state.optimizer->zero_grad();
          state.optimizer->set_lr(0.5 / static_cast<double>(state.timestamp.batch));
          if (state.timestamp.batch == 4) state.model->parameters()[0].set_requires_grad(false);
          if (state.timestamp.batch == 8) state.model->eval();
        })};
    Trainer(options).fit();
    CHECK(host_steps->count == (capture_graphs ? 6 : 12));
    return all_weights(*options.model);
  };
  CHECK(relative_error(train(true), train(false)) == 0);
}

TEST_CASE("a parameter's hook runs in every step after it is added, also with graphs") {
  TrainerOptions options = tiny_run("6ep");
  options.capture_graphs = true;
  int calls = 0;
  options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
    if (state.timestamp.batch == 4)
      state.model->parameters()[0].register_hook([&](const Tensor&) { ++calls; });
  })};
  Trainer(options).fit();
  CHECK(calls == 8);
}

TEST_CASE("graphs follow an algorithm that matches at random and replaces its tensor") {
  class Jolt : public Algorithm {
   public:
    bool uses(Event event) const override {
      return event == Event::after_loss || event == Event::epoch_end;
    }
    bool allows_capture() const override { return true; }
    bool match(Event event, const State& state) const override {
      return event == Event::epoch_end ? state.timestamp.epoch == 7
                                       : default_generator().uniform() < 0.5;
    }
    void apply(Event event, State& state, Logger& /*logger*/) override {
      if (event == Event::epoch_end) {
        factor_ = factor_ * 2;
      } else {
        state.loss = state.loss * factor_;
      }
    }

   private:
    Tensor factor_ = full({}, 2, {.device = gpu});
  };
  const auto losses = [](bool capture_graphs) {
    TrainerOptions options = tiny_run("14ep");
    options.algorithms = {std::make_shared<Jolt>()};
    options.capture_graphs = capture_graphs;
    options.seed = 1;
    return logged_values(options);
  };
  CHECK(losses(true) == losses(false));
}

TEST_CASE("bad labels stop one fit and no later work") {
  TrainerOptions options = tiny_run("20ba");
  options.train_dataloader = data::loader(
      data::tensors(float_pattern({8, 3, 4, 4}, 0), arange(8) + 20), {.batch_size = 4});
  Trainer trainer(options);
  CHECK_FAILS(trainer.fit(), "cross_entropy", "outside the 10 classes");
  CHECK_NOTHROW(trainer.fit({.duration = "2ba", .train_dataloader = tiny_loader()}));
}

TEST_CASE("logging within a captured step is an error") {
  class Chatty : public HostSteps {
    void run_event(Event /*event*/, State& /*state*/, Logger& logger) override {
      logger.log_metrics({{"x", 1.0}});
    }
  };
  TrainerOptions options = tiny_run("3ba");
  options.callbacks = {std::make_shared<Chatty>()};
  options.capture_graphs = true;
  CHECK_FAILS(Trainer(options).fit(), "logging cannot be captured");
}

TEST_CASE("weights from a GPU load on the CPU and score the same") {
  const TempDir directory;
  TrainerOptions options = small_resnet_run(gpu, "2ba");
  options.eval_dataloader = data::loader(small_images(6), {.batch_size = 4});
  Trainer trainer(options);
  trainer.fit();
  nn::save_weights(*options.model, directory / "weights.safetensors");

  TrainerOptions on_cpu = small_resnet_run(Device::cpu(), "2ba");
  on_cpu.eval_dataloader = options.eval_dataloader;
  on_cpu.load_path = directory / "weights.safetensors";
  on_cpu.load_weights_only = true;
  CHECK(Trainer(on_cpu).eval()["CrossEntropy"] ==
        doctest::Approx(trainer.state().eval_metric("CrossEntropy")).epsilon(1e-5));
}

TEST_CASE("a GPU's default precision is bfloat16") {
  CHECK(Trainer(tiny_run("1ba")).state().precision == Precision::amp_bf16);
}

}  // namespace stretto::testing
