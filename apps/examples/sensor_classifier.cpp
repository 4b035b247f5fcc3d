// One-dimensional convolutions that tell four rhythms apart in a noisy recording of three axes.
//
// An argument sets the number of steps.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

/// [N, 3, 64]
Tensor recordings_of(const Tensor& labels) {
  const Tensor phases = 6 * rand({labels.size(0), 3, 1});
  const Tensor waves = sin(0.3 * (labels + 1).view({-1, 1, 1}) * arange(64) + phases);
  return waves + 0.5 * randn_like(waves);
}

nn::ModulePtr make_classifier() {
  return nn::sequential({
      nn::conv1d({.in_channels = 3, .out_channels = 16, .kernel_size = 7, .bias = false}),
      nn::batch_norm({16}),
      nn::relu(),
      nn::max_pool1d({2}),
      nn::conv1d({.in_channels = 16, .out_channels = 32, .kernel_size = 5, .padding = 2}),
      nn::relu(),
      nn::adaptive_avg_pool1d(1),
      nn::flatten(),
      nn::linear({32, 4}),
  });
}

}  // namespace

int main(int count, char** arguments) try {
  seed_all(42);
  const nn::ModulePtr model = make_classifier();
  const auto optimizer = optim::adamw(model->parameters(), {.lr = 0.01});

  const int steps = count > 1 ? std::stoi(arguments[1]) : 100;
  for (int step = 1; step <= steps; ++step) {
    const Tensor labels = randint(4, {32});
    const Tensor loss =
        cross_entropy((*model)(recordings_of(labels)), labels, {.label_smoothing = 0.1});
    optimizer->zero_grad();
    loss.backward();
    optimizer->step();
    if (step <= 10 || step % 50 == 0)
      std::cout << "step " << step << ", loss " << loss.item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
