#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

/// Its virtual table needs more of the library than calls do.
class Idle : public Algorithm {
 public:
  bool uses(Event /*event*/) const override { return false; }
  void apply(Event /*event*/, State& /*state*/, Logger& /*logger*/) override {}
};

}  // namespace

int main() try {
  seed_all(42);
  const Tensor points = randn({256, 2});
  const auto loader =
      data::loader(data::tensors(points, argmax(points, 1)), {.batch_size = 32, .shuffle = true});
  Trainer trainer({
      .model = nn::classifier(nn::linear({.in_features = 2, .out_features = 2})),
      .train_dataloader = loader,
      .eval_dataloader = loader,
      .max_duration = "10ep",
      .algorithms = {algorithms::label_smoothing(), std::make_shared<Idle>()},
  });
  trainer.fit();
  const double accuracy = trainer.state().eval_metric("Accuracy");
  std::cout << "accuracy " << accuracy << '\n';
  return accuracy > 0.9 && !recipes::Recipe::load("tutorial_baseline").to_yaml().empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
