// The program of with_stretto.cpp, on LibTorch.

#include <torch/torch.h>

#include <iostream>

using namespace torch;

int main() try {
  manual_seed(0);
  nn::Sequential model(nn::Conv2d(1, 16, 3), nn::BatchNorm2d(16), nn::ReLU(), nn::MaxPool2d(2),
                       nn::Conv2d(16, 32, 3), nn::ReLU(), nn::Flatten(), nn::Linear(3872, 10));
  optim::SGD optimizer(model->parameters(), optim::SGDOptions(0.01).momentum(0.9));
  const Tensor images = torch::randn({64, 1, 28, 28});
  const Tensor labels = torch::randint(10, {64}, kInt64);
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    const Tensor loss = nn::functional::cross_entropy(model->forward(images), labels);
    loss.backward();
    optimizer.step();
    std::cout << loss.item<double>() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
