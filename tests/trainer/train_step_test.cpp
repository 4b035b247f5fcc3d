#include "stretto/algorithms/gradient_clipping.h"
#include "stretto/algorithms/sam.h"
#include "stretto/nn/surgery.h"
#include "testing/generative.h"
#include "testing/ranks.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

struct Gan : nn::Model {
  Gan() { fill_with_patterns(*this); }

  nn::Losses critic_losses(const Batch& batch) const {
    return {{"fake", softplus(critic(generator(noise(batch))))},
            {"real", softplus(-critic(generative::samples(batch)))}};
  }
  Tensor generator_loss(const Batch& batch) const {
    return mean(softplus(-critic(generator(noise(batch)))));
  }
  Tensor noise(const Batch& batch) const {
    return draws_noise ? randn({batch.size(), generative::latent}) : generative::noise(batch);
  }

  bool draws_noise = false;
  nn::Child generator =
      add_module("generator", generative::mlp(generative::latent, generative::features));
  nn::Child critic = add_module("critic", generative::mlp(generative::features, 1));
};

std::map<std::string, optim::OptimizerPtr> optimizers_for(const Gan& gan) {
  return {{"critic", optim::adam(gan.critic->parameters(), {.lr = 0.01})},
          {"generator", optim::sgd(gan.generator->parameters(), {.lr = 0.1, .momentum = 0.9})}};
}

TrainerOptions gan_run(const std::shared_ptr<Gan>& gan = std::make_shared<Gan>(), int ranks = 1) {
  const auto train_step = [gan](TrainStep& step) {
    step.optimize("critic", [&](const Batch& batch) { return gan->critic_losses(batch); });
    step.optimize("generator", [&](const Batch& batch) { return gan->generator_loss(batch); });
  };
  return {.model = gan,
          .train_dataloader = generative::loader(ranks),
          .max_duration = "1ep",
          .optimizers = optimizers_for(*gan),
          .train_step = train_step,
          .device = Device::cpu()};
}

/// Computes an optimizer's gradients, given a function that runs the backward pass.
using GradientRule = std::function<void(optim::Optimizer&, const std::function<void()>&)>;

void plain_gradients(optim::Optimizer& optimizer, const std::function<void()>& backward) {
  optimizer.zero_grad();
  backward();
}

/// The weights after the same ten batches, in a loop without a trainer.
Tensor weights_by_hand(const GradientRule& gradients = plain_gradients) {
  const Gan gan;
  const auto optimizers = optimizers_for(gan);
  const data::LoaderPtr loader = generative::loader();
  for (const Batch& batch : loader->epoch(0)) {
    gradients(*optimizers.at("critic"),
              [&] { nn::total_loss(gan.critic_losses(batch)).backward(); });
    optimizers.at("critic")->step();
    gradients(*optimizers.at("generator"), [&] { gan.generator_loss(batch).backward(); });
    optimizers.at("generator")->step();
  }
  return all_weights(gan);
}

Tensor weights_after(const TrainerOptions& options) {
  Trainer(options).fit();
  return all_weights(*options.model);
}

}  // namespace

TEST_CASE("a train_step gives the weights of a loop by hand, in microbatches and on ranks too") {
  const Tensor expected = weights_by_hand();
  CHECK(relative_error(all_weights(Gan()), expected) > 0.05);
  CHECK(relative_error(weights_after(gan_run()), expected) < 1e-6);

  TrainerOptions in_pieces = gan_run();
  in_pieces.device_train_microbatch_size = 3;
  CHECK(relative_error(weights_after(in_pieces), expected) < 1e-5);

  for (const int stage : {0, 1, 2}) {
    on_threads(2, [&](const CommunicatorPtr& ranks) {
      TrainerOptions options = gan_run(std::make_shared<Gan>(), 2);
      options.communicator = ranks;
      options.zero_stage = stage;
      CHECK(relative_error(weights_after(options), expected) < 1e-5);
    });
  }
}

TEST_CASE("a WGAN with a gradient penalty follows PyTorch, in microbatches and on ranks too") {
  const auto check = [](const CommunicatorPtr& ranks, int64_t pieces, int stage) {
    const auto gan = std::make_shared<Gan>();
    const auto critic_losses = [gan](const Batch& batch) {
      const Tensor real = generative::samples(batch);
      const Tensor fake = gan->generator(generative::noise(batch));
      const Tensor share = generative::shares(batch);
      const Tensor mixed = (share * real + (1 - share) * fake).set_requires_grad();
      const Tensor slope = grad(sum(gan->critic(mixed)), {mixed}, {.create_graph = true})[0];
      return nn::Losses{{"wasserstein", mean(gan->critic(fake)) - mean(gan->critic(real))},
                        {"penalty", 10 * mean(square(sqrt(sum(square(slope), 1)) - 1))}};
    };
    const auto adam = [](const nn::Child& network, double lr) {
      return optim::adam(network->parameters(), {.lr = lr, .betas = {0.5, 0.9}});
    };
    const auto log = in_memory_logger();
    TrainerOptions options = gan_run(gan, ranks->world_size());
    options.optimizers = {{"critic", adam(gan->critic, 0.01)},
                          {"generator", adam(gan->generator, 0.005)}};
    options.train_step = [&](TrainStep& step) {
      step.optimize("critic", critic_losses);
      if (step.state().timestamp.batch % 2 == 0) return;
      step.optimize("generator", [&](const Batch& batch) {
        return -mean(gan->critic(gan->generator(generative::noise(batch))));
      });
    };
    options.loggers = {log};
    options.communicator = ranks;
    options.grad_accum = pieces;
    options.zero_stage = stage;
    Trainer(options).fit();
    if (ranks->rank() == 0) generative::check_against_pytorch(*log, "wgan");
  };
  check(single_rank(), 1, 0);
  check(single_rank(), 3, 0);
  for (const int stage : {0, 2})
    on_threads(2, [&](const CommunicatorPtr& ranks) { check(ranks, 2, stage); });
}

TEST_CASE("running out of memory repeats only the update that failed") {
  const auto gan = std::make_shared<Gan>();
  TrainerOptions options = gan_run(gan);
  options.device_train_microbatch_size = "auto";
  options.train_step = [gan](TrainStep& step) {
    step.optimize("critic", [&](const Batch& batch) { return gan->critic_losses(batch); });
    step.optimize("generator", [&](const Batch& batch) {
      if (batch.size() > 2) throw OutOfMemory("no room");
      return gan->generator_loss(batch);
    });
  };
  const Messages messages;
  CHECK(relative_error(weights_after(options), weights_by_hand()) < 1e-5);
  CHECK_MENTIONS(messages.text, "now have 2 samples");
}

TEST_CASE("clipping and SAM act on each optimizer's own gradients") {
  const Tensor clipped = weights_by_hand([](optim::Optimizer& optimizer, const auto& backward) {
    plain_gradients(optimizer, backward);
    optimizer.clip_grad_norm(0.1);
  });
  CHECK(relative_error(clipped, weights_by_hand()) > 0.01);
  TrainerOptions by_option = gan_run();
  by_option.grad_clip_norm = 0.1;
  CHECK(relative_error(weights_after(by_option), clipped) < 1e-6);
  TrainerOptions by_algorithm = gan_run();
  by_algorithm.algorithms = {algorithms::gradient_clipping({algorithms::ClippingType::norm, 0.1})};
  CHECK(relative_error(weights_after(by_algorithm), clipped) < 1e-6);

  const Tensor sharpness_aware =
      weights_by_hand([](optim::Optimizer& optimizer, const auto& backward) {
        algorithms::compute_sam_gradients(optimizer, backward, {.rho = 0.5});
      });
  CHECK(relative_error(sharpness_aware, weights_by_hand()) > 0.01);
  TrainerOptions with_sam = gan_run();
  with_sam.algorithms = {algorithms::sam({.rho = 0.5})};
  CHECK(relative_error(weights_after(with_sam), sharpness_aware) < 1e-6);
}

TEST_CASE("each optimizer has its own losses, schedule and loss scaler in the log") {
  const auto gan = std::make_shared<Gan>();
  const auto log = in_memory_logger();
  TrainerOptions options = gan_run(gan);
  options.optimizers["critic"] =
      optim::optimizer({{.parameters = gan->critic->parameters(),
                         .rule = optim::SgdOptions{.lr = 0.01},
                         .scheduler = optim::constant({.alpha = 0.25})}});
  options.scheduler = optim::constant({.alpha = 0.5});
  options.precision = Precision::amp_fp16;
  options.loss_scaler = {.init_scale = 64};
  options.callbacks = {callbacks::lr_monitor(), callbacks::optimizer_monitor()};
  options.loggers = {log};
  options.train_step = [gan](TrainStep& step) {
    step.optimize("critic", [&](const Batch& batch) {
      CHECK(gan->critic(generative::samples(batch)).dtype() == DType::float16);
      CHECK_FALSE(gan->generator(generative::noise(batch)).requires_grad());
      return gan->critic_losses(batch);
    });
    const double factor = step.state().timestamp.batch == 3 ? 1e6 : 1;  // Overflows in float16.
    step.optimize("generator", [&](const Batch& batch) {
      return to(gan->generator_loss(batch), DType::float32) * factor;
    });
  };
  Trainer(options).fit();

  const auto first = [&](const std::string& key) { return generative::series(*log, key).front(); };
  CHECK(first("loss/train/critic") ==
        doctest::Approx(first("loss/train/critic/fake") + first("loss/train/critic/real")));
  CHECK(first("loss/train/total") ==
        doctest::Approx(first("loss/train/critic") + first("loss/train/generator")));
  CHECK(first("lr-critic/group0") == doctest::Approx(0.0025));
  CHECK(first("lr-generator/group0") == doctest::Approx(0.05));
  CHECK(first("l2_norm/grad/generator.0.weight") > 0);
  CHECK((first("trainer/loss_scale/critic") == 64 && first("trainer/skipped_steps/critic") == 0));
  CHECK((first("trainer/loss_scale/generator") == 32 &&
         first("trainer/skipped_steps/generator") == 1));
  CHECK(std::ranges::all_of(gan->parameters(), &Tensor::requires_grad));
}

TEST_CASE("a GAN that pauses and resumes has the bits and the log of an unbroken one") {
  const auto run = [](const TempDir& directory, const CommunicatorPtr& ranks) {
    const auto gan = std::make_shared<Gan>();
    gan->draws_noise = true;
    TrainerOptions options = gan_run(gan, ranks->world_size());
    options.communicator = ranks;
    options.zero_stage = 1;
    options.scheduler = optim::linear({});
    options.callbacks = {callbacks::lr_monitor()};
    options.loggers = {jsonl_logger("metrics.jsonl")};
    options.run_directory = directory.path();
    options.seed = 3;
    options.precision = Precision::amp_fp16;
    options.loss_scaler = {.init_scale = 1e5, .growth_interval = 2};
    options.save_folder = "checkpoints";
    options.autoresume = true;
    return options;
  };
  const Messages messages;
  for (const int count : {1, 2}) {
    const TempDir whole;
    const TempDir broken;
    on_threads(count, [&](const CommunicatorPtr& ranks) {
      const Tensor expected = weights_after(run(whole, ranks));
      for (const int pause : {2, 6}) {
        TrainerOptions options = run(broken, ranks);
        pause_at(options, pause);
        CHECK(relative_error(weights_after(options), expected) > 0);
      }
      CHECK(relative_error(weights_after(run(broken, ranks)), expected) == 0);
    });
    CHECK(timeless_rows(broken.read("metrics.jsonl")) ==
          timeless_rows(whole.read("metrics.jsonl")));
  }
  CHECK_MENTIONS(messages.text, "after 6 batches");
  CHECK(messages.text.find("afresh") == std::string::npos);
}

TEST_CASE("a parameter that surgery adds goes to the optimizer of its neighbours") {
  const auto gan = std::make_shared<Gan>();
  TrainerOptions options = gan_run(gan);
  options.callbacks = {on_event(Event::init, [gan](State&, Logger&) {
    const nn::Child activation = gan->generator->children()[1].second;
    activation.replace(nn::linear({16, 16}));
  })};
  Trainer(options).fit();
  CHECK(options.optimizers.at("generator")->groups()[0].parameters.size() == 6);
  CHECK(options.optimizers.at("critic")->groups()[0].parameters.size() == 4);
}

TEST_CASE("what cannot work with a train_step is refused before training") {
  const auto construct = [](const std::function<void(TrainerOptions&)>& change) {
    TrainerOptions options = gan_run();
    change(options);
    return message_of<UsageError>([&] { const Trainer trainer(options); });
  };
  using Options = TrainerOptions;
  CHECK_MENTIONS(construct([](Options& o) { o.train_step = nullptr; }), "need a train_step");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizers.clear(); }), "give optimizers");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizer = o.optimizers["critic"]; }),
                 "no optimizer");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizers["x"] = nullptr; }), "'x' is null");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizers["total"] = nullptr; }), "cannot be named");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizers["x"] = o.optimizers["critic"]; }),
                 "shares a parameter");
  CHECK_MENTIONS(construct([](Options& o) { o.optimizers["x"] = optim::sgd({ones({1})}); }),
                 "'x' has none of the model's parameters");
  CHECK_MENTIONS(construct([](Options& o) { o.compute_training_metrics = true; }),
                 "compute_training_metrics");
  CHECK_MENTIONS(construct([](Options& o) { o.algorithms = {algorithms::label_smoothing()}; }),
                 "LabelSmoothing", "train_step");
}

TEST_CASE("a mistake within a train_step is named, and leaves nothing frozen") {
  const auto gan = std::make_shared<Gan>();
  const auto fit = [&](const std::function<void(TrainStep&)>& train_step) {
    TrainerOptions options = gan_run(gan);
    options.train_step = train_step;
    Trainer(options).fit();
  };
  const auto score = [&](const Batch& batch) { return gan->critic(generative::samples(batch)); };
  CHECK_REFUSED(fit([&](TrainStep& step) { step.optimize("judge", score); }), "'judge'",
                "critic, generator");
  CHECK_REFUSED(fit([&](TrainStep& step) { step.optimize("generator", score); }),
                "'generator' depends on none");
  const auto nested = [&](TrainStep& step) {
    step.optimize("critic", [&](const Batch& batch) {
      step.optimize("critic", score);
      return score(batch);
    });
  };
  CHECK_REFUSED(fit(nested), "within another");

  const Tensor before = all_weights(*gan);
  const auto diverging = [&](TrainStep& step) {
    step.optimize("critic", [&](const Batch& batch) { return log(-abs(score(batch))); });
  };
  CHECK_FAILS(fit(diverging), "the loss is NaN at batch 0");
  CHECK(relative_error(all_weights(*gan), before) == 0);
  CHECK(std::ranges::all_of(gan->parameters(), &Tensor::requires_grad));
}

}  // namespace stretto::testing
