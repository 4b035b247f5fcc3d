// A DCGAN that learns to draw a blob somewhere in an image of 16 × 16 pixels.
//
// An argument sets the number of steps.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

constexpr int64_t batch = 32;
constexpr int64_t latent = 8;

nn::ModulePtr make_generator() {
  return nn::sequential({
      nn::conv_transpose2d(
          {.in_channels = latent, .out_channels = 32, .kernel_size = 4, .bias = false}),
      nn::batch_norm({32}),
      nn::relu(),
      nn::conv_transpose2d({.in_channels = 32,
                            .out_channels = 16,
                            .kernel_size = 4,
                            .stride = 2,
                            .padding = 1,
                            .bias = false}),
      nn::batch_norm({16}),
      nn::relu(),
      nn::conv_transpose2d(
          {.in_channels = 16, .out_channels = 1, .kernel_size = 4, .stride = 2, .padding = 1}),
      nn::tanh(),
  });
}

nn::ModulePtr make_discriminator() {
  return nn::sequential({
      nn::conv2d(
          {.in_channels = 1, .out_channels = 16, .kernel_size = 4, .stride = 2, .padding = 1}),
      nn::leaky_relu(0.2),
      nn::conv2d({.in_channels = 16,
                  .out_channels = 32,
                  .kernel_size = 4,
                  .stride = 2,
                  .padding = 1,
                  .bias = false}),
      nn::batch_norm({32}),
      nn::leaky_relu(0.2),
      nn::conv2d({32, 1, 4}),
  });
}

Tensor real_images() {
  const Tensor centres = rand({2, batch, 1, 1, 1}) - 0.5;
  const Tensor line = linspace(-1, 1, 16);
  const Tensor distance = (line - centres[0]).square() + (line.unsqueeze(1) - centres[1]).square();
  return 2 * (-10 * distance).exp() - 1;
}

Tensor loss_for(const Tensor& logits, double target) {
  return binary_cross_entropy_with_logits(logits, full_like(logits, target));
}

void descend(optim::Optimizer& optimizer, const Tensor& loss) {
  optimizer.zero_grad();
  loss.backward();
  optimizer.step();
}

}  // namespace

int main(int count, char** arguments) try {
  seed_all(42);
  const nn::ModulePtr generator = make_generator();
  const nn::ModulePtr discriminator = make_discriminator();
  const optim::AdamOptions adam{.lr = 2e-4, .betas = {0.5, 0.999}};
  const auto for_generator = optim::adam(generator->parameters(), adam);
  const auto for_discriminator = optim::adam(discriminator->parameters(), adam);

  const int steps = count > 1 ? std::stoi(arguments[1]) : 500;
  for (int step = 1; step <= steps; ++step) {
    const Tensor on_real = loss_for((*discriminator)(real_images()), 1);
    const Tensor fakes = (*generator)(randn({batch, latent, 1, 1}));
    descend(*for_discriminator, on_real + loss_for((*discriminator)(fakes.detach()), 0));
    const Tensor loss = loss_for((*discriminator)(fakes), 1);
    descend(*for_generator, loss);
    if (step <= 10 || step % 50 == 0)
      std::cout << "step " << step << ", loss " << loss.item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
