// A model of your own needs only `forward` and `loss`. This one makes ResNet-18 a regressor, which
// learns how bright an image is.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

class Brightness : public nn::Model {
 public:
  Tensor forward(const Tensor& images) override { return squeeze(resnet_(images), 1); }
  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return mse_loss(outputs, batch.targets);
  }

 private:
  nn::Child resnet_ = add_module("resnet", nn::resnet({.depth = 18, .num_classes = 1}));
};

data::DatasetPtr noisy_images(int64_t count) {
  const Tensor brightness = randn({count});
  return data::tensors(reshape(brightness, {count, 1, 1, 1}) + 0.1 * randn({count, 3, 32, 32}),
                       brightness);
}

}  // namespace

int main() try {
  seed_all(42);
  const auto model = std::make_shared<Brightness>();
  Trainer trainer({
      .model = model,
      .train_dataloader = data::loader(noisy_images(512), {.batch_size = 32, .shuffle = true}),
      .eval_dataloader = data::loader(noisy_images(128), {.batch_size = 128}),
      .max_duration = "3ep",
      .optimizer = optim::adamw(model->parameters(), {.lr = 1e-3}),
      .scheduler = optim::linear_with_warmup({.t_warmup = "4ba"}),
      .loggers = {progress_bar()},
  });
  trainer.fit();

  // Guessing the mean would give 1.
  const double error = trainer.state().eval_metric("Loss");
  std::cout << "mean squared error: " << error << '\n';
  return error < 0.5 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
