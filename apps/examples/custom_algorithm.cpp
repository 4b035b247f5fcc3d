// An algorithm, which changes training, and a callback, which watches it.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

/// Adds noise to the inputs, less and less, through the first half of training.
class FadingNoise : public Algorithm {
 public:
  bool uses(Event event) const override { return event == Event::after_dataloader; }
  bool match(Event /*event*/, const State& state) const override { return state.progress() < 0.5; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    const double deviation = 0.5 - state.progress();
    Tensor& inputs = state.batch.inputs;
    inputs = inputs + deviation * randn(inputs.shape(), options_of(inputs));
    logger.log_metrics({{"noise/deviation", deviation}});
  }
};

/// Keeps the best accuracy so far, through checkpoints too.
class BestAccuracy : public Callback {
 public:
  void run_event(Event event, State& state, Logger& logger) override {
    if (event != Event::eval_end) return;
    best = std::max(best, state.eval_metric("Accuracy"));
    logger.log_metrics({{"metrics/eval/best", best}});
  }
  void persist(const StateArchive& archive) override { archive.keep("best", best); }

  double best = 0;
};

}  // namespace

int main() try {
  seed_all(42);
  const Tensor points = randn({512, 4});
  const auto loader =
      data::loader(data::tensors(points, argmax(points, 1)), {.batch_size = 32, .shuffle = true});
  const auto watcher = std::make_shared<BestAccuracy>();
  const auto history = in_memory_logger();
  Trainer trainer({
      .model = nn::classifier(nn::linear({.in_features = 4, .out_features = 4})),
      .train_dataloader = loader,
      .eval_dataloader = loader,
      .max_duration = "10ep",
      .algorithms = {std::make_shared<FadingNoise>(), algorithms::label_smoothing()},
      .callbacks = {watcher},
      .loggers = {history},
  });
  trainer.fit();

  const size_t noisy = history->get_timeseries("noise/deviation").at("batch").size();
  std::cout << noisy << " noisy batches; best accuracy " << watcher->best << '\n';
  return noisy == 80 && watcher->best > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
