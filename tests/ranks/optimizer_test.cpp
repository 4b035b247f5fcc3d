#include <cmath>

#include "core/collectives.h"
#include "core/memory/storage.h"
#include "stretto/nn/models.h"
#include "testing/ranks.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

std::vector<Tensor> three_vectors() {
  return {ones({64}).set_requires_grad(), ones({64}).set_requires_grad(),
          ones({64}).set_requires_grad()};
}

}  // namespace

TEST_CASE("a bucket is sent while backward still runs, and at stage 2 its gradients are freed") {
  for (const int stage : {0, 2}) {
    on_threads(3, [&](const CommunicatorPtr& threads) {
      Strings heard;
      const CommunicatorPtr ranks = overheard(threads, [&](const Collective& call) {
        if (call.input.dtype() == DType::float32) heard.emplace_back(name_of(call.kind));
      });
      const std::vector<Tensor> weights = three_vectors();
      const auto optimizer = optim::sgd(weights);
      optimizer->distribute({.communicator = ranks, .zero_stage = stage, .bucket_mib = 1e-6});
      const Tensor early = record("probe", {weights[0]}, weights[0],
                                  [&](const Tensor& grad, const BackwardContext&) {
                                    heard.emplace_back("the first layer");
                                    CHECK(weights[2].grad().defined() == (stage == 0));
                                    return Gradients{grad};
                                  });
      optimizer->average_gradients(sum(early * weights[1] * weights[2]) * ranks->rank());
      const std::string sent = stage == 0 ? "all_reduce" : "reduce";
      CHECK(heard == Strings{sent, sent, "the first layer", sent});
      CHECK(optimizer->flat().gradients.to_vector() == Floats(192, 1));
    });
  }
}

TEST_CASE("gradients are averaged after their hooks, and through checkpoints") {
  for (const int stage : {0, 2}) {
    on_threads(2, [&](const CommunicatorPtr& ranks) {
      const std::vector<Tensor> weights = three_vectors();
      const auto optimizer = optim::sgd(weights, {.lr = 1});
      optimizer->distribute({.communicator = ranks, .zero_stage = stage, .bucket_mib = 1e-6});
      weights[2].register_hook([](const Tensor& gradient) { return minimum(gradient, 2); });
      const Tensor hidden =
          checkpoint([&](const Tensor& x) { return x * weights[1] * weights[2]; }, weights[0]);
      optimizer->average_gradients(sum(hidden) * (8 * ranks->rank()));
      optimizer->step();
      CHECK(weights[1].to_vector() == Floats(64, -3));
      CHECK(weights[2].to_vector() == Floats(64, 0));
    });
  }
}

TEST_CASE("a parameter that some ranks use is updated on all, and one that none uses on none") {
  for (const int stage : {0, 1, 2}) {
    on_threads(2, [&](const CommunicatorPtr& ranks) {
      const std::vector<Tensor> weights = three_vectors();
      const auto optimizer = optim::sgd(weights, {.lr = 1, .weight_decay = 0.25});
      optimizer->distribute({.communicator = ranks, .zero_stage = stage});
      optimizer->average_gradients(sum(weights[2]) * 1000);  // It must leave nothing behind.
      optimizer->zero_grad();
      optimizer->average_gradients(sum(weights[ranks->rank()]));
      optimizer->step();
      CHECK(concatenate({weights[0], weights[1]}).to_vector() == Floats(128, 0.25));
      CHECK(weights[2].to_vector() == Floats(64, 1));
    });
  }
}

TEST_CASE(
    "buckets keep out of the way of pooled statistics, where ranks use different parameters") {
  on_threads(2, [](const CommunicatorPtr& ranks) {
    const std::vector<Tensor> weights = three_vectors();
    const auto optimizer = optim::sgd(weights);
    optimizer->distribute({.communicator = ranks, .bucket_mib = 1e-6});
    const SyncBatchNorm pooling(ranks);
    Tensor x = float_pattern({4, 64}, ranks->rank()) * weights[0];
    if (ranks->rank() == 0) x = x * weights[1];
    optimizer->average_gradients(sum(sin(nn::batch_norm({64})->forward(x)) * weights[2]));
    const Tensor first = clone(optimizer->flat().gradients);
    ranks->broadcast(first);
    CHECK(optimizer->flat().gradients.to_vector() == first.to_vector());
  });
}

TEST_CASE("each of four ranks keeps a quarter of the optimizer's state") {
  on_threads(4, [](const CommunicatorPtr& ranks) {
    const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
    const auto optimizer = optim::adam(model->parameters());
    const auto state_bytes = [&] {
      int64_t bytes = 0;
      for (const StateDict& state : optimizer->parameter_states()) {
        if (state.contains("exp_avg")) bytes = state.at("exp_avg").storage()->bytes();
      }
      return static_cast<double>(bytes);
    };
    const double whole = state_bytes();
    optimizer->distribute({.communicator = ranks, .zero_stage = 1});
    CHECK(std::abs(state_bytes() / whole - 0.25) < 0.005);
  });
}

TEST_CASE("the optimizer's state follows when its shards are cut anew") {
  const auto trained = [](const CommunicatorPtr& ranks) {
    const std::vector<Tensor> weights{pattern({40, 16}, 1).set_requires_grad(),
                                      pattern({}, 2).set_requires_grad()};
    const auto optimizer = optim::adam(weights, {.lr = 0.1});
    for (const int stage : {0, 2, 1, 0, 1}) {
      optimizer->distribute({.communicator = ranks, .zero_stage = stage});
      optimizer->zero_grad();
      optimizer->average_gradients(sum(square(weights[0] - weights[1])));
      optimizer->step();
    }
    return optimizer->flat().weights.to_vector<double>();
  };
  const Doubles expected = trained(single_rank());
  on_threads(2, [&](const CommunicatorPtr& ranks) { CHECK(trained(ranks) == expected); });
}

TEST_CASE("more ranks than there are rows to share still take the step") {
  on_threads(4, [](const CommunicatorPtr& ranks) {
    const Tensor weight = ones({3}).set_requires_grad();
    const auto optimizer = optim::sgd({weight}, {.lr = 1, .momentum = 0.5});
    optimizer->distribute({.communicator = ranks, .zero_stage = 2});
    optimizer->average_gradients(sum(weight) * 3);
    CHECK(std::abs(optimizer->clip_grad_norm(100).item() - std::sqrt(27)) < 1e-6);
    optimizer->step();
    CHECK(weight.to_vector() == Floats(3, -2));
  });
}

TEST_CASE("gradients that the ranks could not follow are errors") {
  on_threads(2, [](const CommunicatorPtr& ranks) {
    const std::vector<Tensor> weights = three_vectors();
    const auto optimizer = optim::sgd(weights);
    CHECK_REFUSED(optimizer->distribute({.zero_stage = 4}), "from 0 to 3");
    optimizer->distribute({.communicator = ranks, .zero_stage = 2});
    const Tensor nested =
        record("nested", {weights[0]}, weights[0], [&](const Tensor& grad, const BackwardContext&) {
          const GradMode recording(true);
          sum(weights[1]).backward();
          return Gradients{grad};
        });
    CHECK_FAILS(optimizer->average_gradients(sum(nested)), "forced_sync");
    optimizer->average_gradients(sum(weights[0]));
    sum(weights[1]).backward();
    CHECK_FAILS(optimizer->step(), "later ones have not");
  });
}

}  // namespace stretto::testing
