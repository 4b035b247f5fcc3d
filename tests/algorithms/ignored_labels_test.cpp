#include <cmath>

#include "stretto/algorithms/all.h"
#include "stretto/core/random.h"
#include "stretto/nn/layers.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {

using namespace algorithms;

TEST_CASE("an ignored row counts for nothing in any loss, smoothed or not") {
  const auto plain =
      +[](const Tensor& logits, const Tensor& targets) { return cross_entropy(logits, targets); };
  const auto one_vs_all = +[](const Tensor& logits, const Tensor& targets) {
    return nn::classifier(nn::flatten(), nn::ClassifierLoss::binary_cross_entropy_with_logits)
        ->loss(logits, {.targets = targets, .has_softened_labels = is_floating(targets.dtype())});
  };
  for (const auto loss : {plain, &nn::soft_cross_entropy, one_vs_all}) {
    for (const bool smooths : {false, true}) {
      const auto run = [&](const Tensor& values, const Integers& labels) {
        const Tensor logits = clone(values).set_requires_grad();
        const Tensor value =
            loss(logits, smooths ? smooth_labels(logits, tensor(labels)) : tensor(labels));
        value.backward();
        return std::pair(value.item(), logits.grad());
      };
      const Tensor values = pattern({3, 4}, 0);
      const auto [expected, kept] = run(slice(values, 0, 0, 2), {1, 3});
      const auto [found, gradient] = run(values, {1, 3, -100});
      CHECK(found == doctest::Approx(expected));
      CHECK(relative_error(gradient, concatenate({kept, zeros({1, 4}, options_of(kept))})) < 1e-12);
      CHECK(run(values, {-100, -100, -100}).second.to_vector() == Floats(12, 0));
    }
  }
  // Among dense targets of the user's own, a zero is an answer.
  CHECK(nn::one_vs_all_cross_entropy(zeros({2, 3}), zeros({2, 3})).item() ==
        doctest::Approx(3 * std::log(2)));
  CHECK(nn::one_vs_all_cross_entropy(zeros({2, 1}), zeros({2, 1})).item() ==
        doctest::Approx(std::log(2)));
}

TEST_CASE("what an ignored sample holds changes no weight, whatever mixes or smooths") {
  const std::vector<std::vector<AlgorithmPtr>> lists{
      {label_smoothing(), mixup({.alpha = 2})},
      {cutmix(), label_smoothing()},
      {mixup({.alpha = 2, .interpolate_loss = true}), cutmix()},
      {selective_backprop({.start = 0, .keep = 0.75})}};
  const Tensor labels = tensor<int64_t>({1, -100, 4, 2, -100, 7, 0, 3});
  for (const auto& methods : lists) {
    const auto weights = [&](double filler) {
      TrainerOptions options = tiny_run("3ba");
      const Tensor images =
          where(reshape(labels < 0, {8, 1, 1, 1}), filler, float_pattern({8, 3, 4, 4}, 0));
      options.train_dataloader = data::loader(data::tensors(images, labels), {.batch_size = 8});
      options.algorithms = methods;
      options.seed = 3;
      Trainer(options).fit();
      return all_weights(*options.model);
    };
    CHECK(relative_error(weights(5), weights(-5)) == 0);
  }
}

TEST_CASE("mixing leaves an ignored position ignored, and its partner whole") {
  const Batch batch{zeros({2, 1, 1, 2}), tensor<int64_t>({0, -100, 1, 1}, {2, 1, 2})};
  const Mixture mixture = mixup_batch(batch, {.mixing = 0.25, .indices = tensor<int64_t>({1, 0})});
  CHECK(mixture.targets(zeros({2, 2, 1, 2}), batch.targets).to_vector() ==
        Floats{0.75, 0, 0.25, 0, 0.25, 0, 0.75, 1});
}

TEST_CASE("selective backprop ranks ignored samples lowest, though their mean loss is NaN") {
  struct Plain : nn::Model {
    Tensor forward(const Tensor& x) override { return x; }
    Tensor loss(const Tensor& outputs, const Batch& batch) override {
      return cross_entropy(outputs, batch.targets);
    }
  } model;
  const Batch batch{float_pattern({40, 3}, 0),
                    where(arange(40) < 20, -100, label_pattern({40}, 1, 3))};
  seed_all(0);
  CHECK(min(select_using_loss(model, batch, {.keep = 0.1}).targets).item() >= 0);
}

}  // namespace stretto::testing
