// A variational autoencoder: a module with two outputs, and a model with named outputs and named
// losses, each of which the trainer logs. It learns points that lie on a curved sheet.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

constexpr int64_t features = 16;
constexpr int64_t latent = 2;

class Encoder : public nn::Module {
 public:
  using Module::forward;
  /// The mean and the log-variance of each sample's code.
  std::pair<Tensor, Tensor> forward(const Tensor& x) const {
    const Tensor hidden = relu(hidden_(x));
    return {mean_(hidden), log_variance_(hidden)};
  }

 private:
  nn::Child hidden_ = add_module("hidden", nn::linear({features, 64}));
  nn::Child mean_ = add_module("mean", nn::linear({64, latent}));
  nn::Child log_variance_ = add_module("log_variance", nn::linear({64, latent}));
};

class Vae : public nn::Model {
 public:
  nn::Outputs named_outputs(const Batch& batch) override {
    const auto [mean, log_variance] = encoder_(batch.inputs);
    const Tensor code = mean + exp(log_variance / 2) * randn(mean.shape(), options_of(mean));
    return {decoder_(code), {{"mean", mean}, {"log_variance", log_variance}}};
  }

  nn::Losses named_losses(const nn::Outputs& outputs, const Batch& batch) override {
    const Tensor& log_variance = outputs.at("log_variance");
    const Tensor divergence = square(outputs.at("mean")) + exp(log_variance) - log_variance - 1;
    return {{"reconstruction", mean(sum(square(outputs.main - batch.inputs), 1))},
            {"kl", mean(sum(divergence, 1)) / 2}};
  }

 private:
  nn::ChildOf<Encoder> encoder_ = add_module("encoder", std::make_shared<Encoder>());
  nn::Child decoder_ = add_module("decoder", nn::sequential({nn::linear({latent, 64}), nn::relu(),
                                                             nn::linear({64, features})}));
};

data::DatasetPtr points_on(const Tensor& sheet, int64_t count) {
  return data::tensors(tanh(matmul(randn({count, latent}), sheet)), zeros({count}));
}

}  // namespace

int main() try {
  seed_all(42);
  const Tensor sheet = randn({latent, features});
  const auto model = std::make_shared<Vae>();
  Trainer trainer({
      .model = model,
      .train_dataloader = data::loader(points_on(sheet, 4096), {.batch_size = 64, .shuffle = true}),
      .eval_dataloader = data::loader(points_on(sheet, 512), {.batch_size = 512}),
      .max_duration = "5ep",
      .optimizer = optim::adam(model->parameters(), {.lr = 3e-3}),
      .loggers = {console_logger({.log_interval = "1ep"})},
  });
  trainer.fit();

  // A decoder that ignored the code could do no better than the points' variance.
  const double variance = sum(var(tanh(matmul(randn({4096, latent}), sheet)), 0)).item();
  const double error = trainer.state().eval_metric("Loss/reconstruction");
  std::cout << "reconstruction error: " << error << ", of a variance of " << variance << '\n';
  return error < variance / 3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
