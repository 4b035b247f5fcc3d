// A training loop written by hand, with the speed-up methods as plain functions.

#include <stretto/stretto.h>

#include <iostream>
#include <vector>

using namespace stretto;

int main() try {
  seed_all(42);
  const Device device = best_device();
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20, .num_classes = 10});
  algorithms::apply_blurpool(*model);
  model->to(device);
  const auto optimizer = optim::sgd(model->parameters(), {.lr = 0.05, .momentum = 0.9});
  const auto loader =
      data::loader(data::synthetic({.total_dataset_size = 512, .num_unique_samples_to_create = 16}),
                   {.batch_size = 32, .shuffle = true});

  std::vector<double> losses;
  for (const double scale : {0.5, 0.75, 1.0}) {
    const Tensor total = zeros({}, {.device = device});
    for (const Batch& loaded : loader->epoch(std::ssize(losses), device)) {
      const Batch batch = algorithms::resize_batch(loaded, {.scale_factor = scale});
      const algorithms::Mixture mixed = algorithms::mixup_batch(batch);
      const Tensor logits = model->forward(mixed.inputs);
      const Tensor targets =
          algorithms::smooth_labels(logits, mixed.targets(logits, batch.targets));
      const Tensor loss = cross_entropy(logits, targets);
      optimizer->zero_grad();
      loss.backward();
      algorithms::apply_gradient_clipping(*optimizer);
      optimizer->step();
      total += loss.detach();  // Reading each one would make the host wait for a GPU.
    }
    losses.push_back(total.item() / static_cast<double>(loader->size()));
    std::cout << "scale " << scale << ": loss " << losses.back() << '\n';
  }
  return losses.back() < losses.front() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
