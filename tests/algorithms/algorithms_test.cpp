#include <cmath>
#include <set>

#include "stretto/algorithms/blurpool.h"
#include "stretto/algorithms/label_smoothing.h"
#include "stretto/algorithms/progressive_resizing.h"
#include "stretto/nn/models.h"
#include "stretto/nn/weights.h"
#include "testing/methods.h"
#include "testing/model_trace.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

using namespace algorithms;

std::vector<double> losses_with(const std::vector<AlgorithmPtr>& methods, const Time& duration) {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  fill_with_patterns(*model);
  const Tensor labels = label_pattern({320}, 801, 10);
  const Tensor images =
      pattern({320, 3, 32, 32}, 800) + index_select(pattern({10, 3, 1, 1}, 802), 0, labels);
  return observe_fit(
      {.model = model,
       .train_dataloader =
           data::loader(data::tensors(to(images, DType::float32), labels), {.batch_size = 32}),
       .max_duration = duration,
       .optimizer = optim::decoupled_sgdw(model->parameters(),
                                          {.lr = 0.004, .momentum = 0.9, .weight_decay = 2e-3}),
       .algorithms = methods},
      Event::after_loss, [](State& state) { return state.loss.item(); });
}

}  // namespace

TEST_CASE("ten steps of ResNet-20 with the three methods follow Composer's") {
  const std::vector<double> expected = read_golden("ten_steps")["losses"];
  const auto error = [&](const std::vector<double>& losses, size_t step) {
    return std::abs(losses.at(step) / expected.at(step) - 1);
  };
  const std::vector<AlgorithmPtr> methods{
      label_smoothing(), blurpool(),
      progressive_resizing(
          {.initial_scale = 0.6, .finetune_fraction = 0.2, .delay_fraction = 0.2})};
  const std::vector<double> losses = losses_with(methods, "10ba");
  double worst = 0;
  for (size_t step = 0; step < 10; ++step) {
    CHECK(error(losses, step) < (step == 0 ? 0.0005 : 0.01));
    worst = std::max(worst, error(losses, step));
  }
  MESSAGE("relative error of the first loss: ", error(losses, 0), "; of the worst: ", worst);

  // The comparison is fine enough to miss any one of them.
  for (size_t left_out = 0; left_out < 3; ++left_out) {
    CHECK(error(losses_with({methods[(left_out + 1) % 3], methods[(left_out + 2) % 3]}, "1ba"), 0) >
          0.0005);
  }
}

TEST_CASE("the batch functions are Composer's") {
  const json expected = read_golden("batch_functions");
  const Tensor masks = label_pattern({2, 12, 16}, 1, 4);
  const Tensor smoothed = smooth_labels(zeros({5, 7}), tensor<int64_t>({3, 0, -1, 6, 3}), {0.2});
  select(smoothed, 0, 2) += 0.2 / 7;  // Composer smooths an ignored row too.
  CHECK(fingerprint_error(smoothed, expected["labels"]) < 1e-6);
  CHECK(fingerprint_error(smooth_labels(zeros({5, 7}), pattern({5, 7}, 0, 0, 1)),
                          expected["dense"]) < 1e-6);
  CHECK(fingerprint_error(smooth_labels(zeros({2, 4, 12, 16}), masks), expected["masks"]) < 1e-6);
  const Batch resized = resize_batch({pattern({2, 3, 12, 16}, 0), masks},
                                     {.scale_factor = 0.7, .resize_targets = true});
  CHECK(fingerprint_error(resized.inputs, expected["resized_images"]) < 1e-9);
  CHECK(fingerprint_error(resized.targets, expected["resized_masks"]) < 1e-9);
  CHECK(resized.targets.dtype() == DType::int64);
}

TEST_CASE("label smoothing lasts for the loss alone, and checks its input") {
  TrainerOptions options = tiny_run("1ba");
  options.algorithms = {label_smoothing()};
  const auto rank = [](State& state) { return int64_t{state.batch.targets.dim()}; };
  CHECK(observe_fit(options, Event::before_loss, rank) == Integers{2});
  CHECK(observe_fit(options, Event::after_loss, rank) == Integers{1});
  CHECK_REFUSED(label_smoothing({1.5}), "smoothing", "[0, 1]", "1.5");
  CHECK_FAILS(smooth_labels(zeros({1, 7}), tensor<int64_t>({7})), "7 classes");
  CHECK_FAILS(smooth_labels(zeros({2, 7}), tensor<int64_t>({1})), "[1]", "[2, 7]");
}

TEST_CASE("BlurPool changes a network as Composer's does") {
  const recipes::Registry registry = recipes::builtin_registry();
  for (const json& expected : read_golden("blurpool")) {
    INFO(expected["options"].dump());
    const nn::ModelPtr model = nn::classifier(
        nn::sequential({nn::conv2d({3, 16, 3, 2}), nn::max_pool2d({3, 2, 1}),
                        nn::conv2d({16, 5, 3, 2, 1}), nn::adaptive_avg_pool2d(2), nn::flatten()}));
    fill_with_patterns(*model);
    const Trainer trainer(
        {.model = model, .algorithms = {make_component(registry.algorithms, expected)}});
    check_trace(*model, 3, 29, expected);
  }
}

TEST_CASE("BlurPool keeps names, handles and frozen layers, and applies once") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  const std::vector<Tensor> parameters = model->parameters();
  for (const Tensor& parameter : parameters) parameter.set_requires_grad(false);
  const StateDict saved = model->state_dict();
  CHECK(apply_blurpool(*model).convolutions == 4);
  const Tensor images = float_pattern({2, 3, 8, 8}, 0);
  const Tensor once = model->forward(images);
  CHECK(!once.requires_grad());
  CHECK(std::ranges::equal(parameters, model->parameters(), &Tensor::is));
  CHECK_NOTHROW(nn::load_state_dict(*model, saved));

  const auto log = in_memory_logger();
  const Trainer trainer({.model = model, .algorithms = {blurpool()}, .loggers = {log}});
  CHECK(relative_error(model->forward(images), once) == 0);
  CHECK(log->hyperparameters().at("blurpool/num_blurconv_layers") == "4");

  const Messages messages;
  apply_blurpool(*nn::mnist_classifier());
  CHECK_MENTIONS(messages.text, "changed nothing");
  CHECK_REFUSED(blurpool({.replace_convs = false, .replace_maxpools = false}), "both be false");
}

TEST_CASE("progressive resizing gives Composer's batches, and leaves evaluation alone") {
  for (const json& expected : read_golden("progressive_resizing")) {
    INFO(expected["options"].dump());
    TrainerOptions options = tiny_run(expected["max_duration"].get<std::string>());
    options.train_dataloader = options.eval_dataloader =
        tiny_loader(expected["height"], expected["width"]);
    options.algorithms = {composers_method(expected["name"], expected["options"])};
    options.callbacks = {on_event(Event::eval_after_forward, [&](State& state, Logger&) {
      CHECK(state.batch.inputs.size(3) == expected["width"].get<int64_t>());
    })};
    const auto inputs =
        observe_fit(options, Event::batch_start, [](State& state) { return state.batch.inputs; });
    REQUIRE(inputs.size() == expected["inputs"].size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      CHECK(fingerprint_error(inputs[i], expected["inputs"][i]) < 1e-9);
    }
  }
}

TEST_CASE("progressive resizing copes with its extremes") {
  const auto widths = [](const ProgressiveResizingOptions& settings) {
    TrainerOptions options = tiny_run("4ba");
    options.train_dataloader = tiny_loader(18, 18);
    options.algorithms = {progressive_resizing(settings)};
    return observe_fit(options, Event::batch_start,
                       [](State& state) { return state.batch.inputs.size(3); });
  };
  CHECK(widths({.initial_scale = 0, .finetune_fraction = 0.5, .delay_fraction = 0.5}) ==
        Integers{4, 4, 18, 18});
  CHECK_REFUSED(progressive_resizing({.finetune_fraction = 0.6}), "0.5", "0.6", "at most 1");
}

TEST_CASE("cropping takes one window for images and targets alike") {
  const Tensor images = expand(reshape(arange(64), {1, 1, 8, 8}), {2, 1, 8, 8});
  std::set<int64_t> corners;
  seed_all(0);
  for (int i = 0; i < 200; ++i) {
    const Batch cropped =
        resize_batch({images, squeeze(images, 1)}, {0.625, ResizeMode::crop, true});
    const auto corner = min(cropped.inputs).item<int64_t>();
    CHECK(relative_error(cropped.inputs, slice(slice(images, 2, 0, 5), 3, 0, 5) + corner) == 0);
    CHECK(relative_error(cropped.targets, squeeze(cropped.inputs, 1)) == 0);
    corners.insert(corner);
  }
  CHECK(corners == std::set<int64_t>{0, 1, 2, 8, 9, 10, 16, 17, 18});
}

}  // namespace stretto::testing
