// The program of with_libtorch.cpp, on Stretto.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

int main() try {
  seed_all(0);
  const auto model = nn::sequential({
      nn::conv2d({.in_channels = 1, .out_channels = 16, .kernel_size = 3}),
      nn::batch_norm({.num_features = 16}),
      nn::relu(),
      nn::max_pool2d({.kernel_size = 2}),
      nn::conv2d({.in_channels = 16, .out_channels = 32, .kernel_size = 3}),
      nn::relu(),
      nn::flatten(),
      nn::linear({.in_features = 3872, .out_features = 10}),
  });
  const auto optimizer = optim::sgd(model->parameters(), {.lr = 0.01, .momentum = 0.9});
  const Tensor images = randn({64, 1, 28, 28});
  const Tensor labels = randint(10, {64});
  for (int step = 0; step < 20; ++step) {
    optimizer->zero_grad();
    const Tensor loss = cross_entropy(model->forward(images), labels);
    loss.backward();
    optimizer->step();
    std::cout << loss.item() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
