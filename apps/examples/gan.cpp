// A generative adversarial network: two optimizers and a step of your own, with the trainer's
// schedule, loggers and checkpoints. It learns to draw points on a ring.
//
// Given a directory, it saves there, and resumes if it was interrupted.

#include <stretto/stretto.h>

#include <iostream>
#include <numbers>

using namespace stretto;

namespace {

constexpr int64_t latent = 2;

nn::ModulePtr mlp(int64_t inputs, int64_t outputs) {
  return nn::sequential({nn::linear({inputs, 64}), nn::tanh(), nn::linear({64, 64}), nn::tanh(),
                         nn::linear({64, outputs})});
}

/// Both networks belong to one model, so that a checkpoint has both.
class Gan : public nn::Model {
 public:
  Tensor forward(const Tensor& noise) override { return generator(noise); }

  nn::Losses discriminator_losses(const Batch& batch) const {
    return {{"real", mean(softplus(-discriminator(batch.inputs)))},
            {"fake", mean(softplus(discriminator(fakes_for(batch))))}};
  }
  Tensor generator_loss(const Batch& batch) const {
    return mean(softplus(-discriminator(fakes_for(batch))));
  }

  nn::Child generator = add_module("generator", mlp(latent, 2));
  nn::Child discriminator = add_module("discriminator", mlp(2, 1));

 private:
  Tensor fakes_for(const Batch& batch) const {
    return generator(randn({batch.size(), latent}, options_of(batch.inputs)));
  }
};

data::DatasetPtr ring(int64_t count) {
  const Tensor angle = 2 * std::numbers::pi * rand({count});
  return data::tensors(stack({cos(angle), sin(angle)}, 1) + 0.1 * randn({count, 2}),
                       zeros({count}));
}

}  // namespace

int main(int argc, char** argv) try {
  seed_all(42);
  const auto gan = std::make_shared<Gan>();
  const auto train_step = [gan](TrainStep& step) {
    step.optimize("discriminator",
                  [&](const Batch& batch) { return gan->discriminator_losses(batch); });
    step.optimize("generator", [&](const Batch& batch) { return gan->generator_loss(batch); });
  };
  const auto adam = [](const nn::Child& network, double lr) {
    return optim::adam(network->parameters(), {.lr = lr, .betas = {0.5, 0.999}});
  };
  Trainer trainer({
      .model = gan,
      .train_dataloader = data::loader(ring(8192), {.batch_size = 128, .shuffle = true}),
      .max_duration = "20ep",
      .optimizers = {{"discriminator", adam(gan->discriminator, 5e-3)},
                     {"generator", adam(gan->generator, 1e-3)}},
      .train_step = train_step,
      .scheduler = optim::linear({}),
      .loggers = {console_logger({.log_interval = "10ep"})},
      .save_folder = argc > 1 ? argv[1] : "",
      .save_num_checkpoints_to_keep = 1,
      .autoresume = argc > 1,
  });
  trainer.fit();

  // The real points lie about 0.08 from the ring, and are centred on the origin.
  const NoGrad no_grad;
  const Tensor points = (*gan)(randn({4096, latent}, {.device = trainer.state().device}));
  const double distance = mean(abs(sqrt(sum(square(points), 1)) - 1)).item();
  const double offset = sqrt(sum(square(mean(points, 0)))).item();
  std::cout << "distance from the ring: " << distance << ", of the centre: " << offset << '\n';
  return distance < 0.15 && offset < 0.2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
