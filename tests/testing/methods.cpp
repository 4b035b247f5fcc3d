#include "testing/methods.h"

#include "stretto/algorithms/surgeries.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/residual.h"
#include "stretto/nn/whitening.h"
#include "testing/checks.h"
#include "testing/numbers.h"

namespace stretto::testing {

nn::ModelPtr network_for_methods(bool with_stem) {
  const auto bottleneck = [](int64_t inputs, int64_t stride) {
    return std::make_shared<nn::Bottleneck>(nn::BottleneckOptions{inputs, 4, 16, stride});
  };
  std::vector<nn::ModulePtr> layers{nn::conv2d({with_stem ? 6 : 3, 8, 3, 1, 1}),
                                    nn::group_norm({2, 8}),
                                    nn::relu(),
                                    bottleneck(8, 2),
                                    bottleneck(16, 1),
                                    nn::conv2d({16, 16, 3, 1, 1}),
                                    nn::adaptive_avg_pool2d(1),
                                    nn::flatten(),
                                    nn::linear({16, 16}),
                                    nn::batch_norm({16}),
                                    nn::dropout(0),
                                    nn::linear({16, 10})};
  if (with_stem) layers.insert(layers.begin(), nn::whitening_stem({.kernel_size = 1}));
  nn::ModelPtr model = nn::classifier(nn::sequential(layers));
  fill_with_patterns(*model);
  return model;
}

const json& active_options() {
  static const json options = json::parse(R"({
    "augmix": {}, "blurpool": {"min_channels": 4}, "channels_last": {}, "colout": {}, "cutmix": {},
    "cutout": {}, "ema": {"half_life": "2ba"},
    "factorize": {"min_channels": 16, "min_features": 10, "latent_features": 3},
    "ghost_batchnorm": {"ghost_batch_size": 4},
    "gradient_clipping": {"clipping_type": "adaptive", "clipping_threshold": 0.05},
    "gyro_dropout": {"sigma": 9, "tau": 2}, "label_smoothing": {},
    "layer_freezing": {"freeze_start": 0}, "low_precision_groupnorm": {}, "mixup": {"alpha": 1},
    "no_op_model": {}, "progressive_resizing": {"delay_fraction": 0.1, "size_increment": 2},
    "randaugment": {}, "sam": {"interval": 2}, "scale_schedule": {"ratio": 1.5},
    "selective_backprop": {"start": 0, "keep": 0.75}, "squeeze_excite": {"min_channels": 8},
    "stochastic_depth": {"drop_rate": 0.5, "drop_warmup": "0.5dur"},
    "swa": {"swa_start": "0dur", "swa_end": "0.6dur", "update_interval": "2ba",
            "schedule_swa_lr": true, "swa_lr": 0.001},
    "test_time_augmentation": {}, "weight_standardization": {},
    "whitening": {"freeze_bias_at": 0.5}
  })");
  return options;
}

AlgorithmPtr make_method(const std::string& name, const json& options) {
  static const recipes::Registry registry = recipes::builtin_registry();
  return make_component(registry.algorithms, {{"name", name}, {"options", options}});
}

AlgorithmPtr composers_method(const std::string& name, const json& options) {
  static const json defaults = json::parse(R"({
    "ema": {"warmup": false}, "layer_freezing": {"whole_epochs": true},
    "progressive_resizing": {"whole_epochs": true}, "selective_backprop": {"whole_epochs": true},
    "seq_length_warmup": {"max_seq_length": 1024}, "stochastic_depth": {"whole_epochs": true},
    "swa": {"update_interval": "1ep", "refresh_batch_norm": false, "whole_epochs": true}
  })");
  json all = defaults.value(name, json::object());
  all.update(options);
  return make_method(name, all);
}

AlgorithmPtr active_method(const std::string& name) {
  return make_method(name, active_options().at(name));
}

TrainerOptions run_with_methods(const std::vector<AlgorithmPtr>& methods, const Time& max_duration,
                                Device device) {
  const auto images = [](int64_t count) {
    return data::byte_images(to(pattern({count, 3, 6, 8}, 0, 0, 256), DType::uint8),
                             label_pattern({count}, 1, 10),
                             {.flip = true, .mean = {0.5}, .std = {0.3}});
  };
  const nn::ModelPtr model = network_for_methods(true);
  const bool needs_amp = std::ranges::count(methods, "LowPrecisionGroupNorm", &Algorithm::name) > 0;
  return {.model = model,
          .train_dataloader =
              data::loader(images(24), {.batch_size = 8, .shuffle = true, .num_workers = 0}),
          .eval_dataloader = data::loader(images(3), {.batch_size = 2, .num_workers = 0}),
          .max_duration = max_duration,
          .optimizer = optim::decoupled_sgdw(model->parameters(), {.lr = 0.01, .momentum = 0.9}),
          .scheduler = optim::linear({}),
          .algorithms = methods,
          .device = device,
          .seed = 5,
          .precision = needs_amp ? Precision::amp_bf16 : Precision::fp32};
}

void check_method_run(const json& expected, Device device) {
  INFO(expected["methods"].dump());
  const nn::ModelPtr model = network_for_methods();
  model->to(DType::float64);
  const auto first_samples = [](int64_t count) {
    return data::loader(
        data::tensors(pattern({count, 3, 10, 12}, 0), label_pattern({count}, 1, 10)),
        {.batch_size = 8});
  };
  Doubles losses;
  std::vector<Tensor> evaluations;
  TrainerOptions options{
      .model = model,
      .train_dataloader = first_samples(24),
      .eval_dataloader = first_samples(8),
      .max_duration = "4ep",
      .optimizer = optim::decoupled_sgdw(model->parameters(),
                                         {.lr = 0.01, .momentum = 0.9, .weight_decay = 2e-3}),
      .callbacks = {on_event(Event::before_backward,
                             [&](State& state, Logger&) { losses.push_back(state.loss.item()); }),
                    on_event(Event::eval_after_forward,
                             [&](State& state, Logger&) { evaluations.push_back(state.outputs); })},
      .device = device,
      .seed = 5,
      .precision = Precision::fp32};
  for (const json& method : expected["methods"])
    options.algorithms.push_back(composers_method(method["name"], method["options"]));
  Trainer trainer(options);
  const auto has = [&](const char* name) {
    return std::ranges::count(options.algorithms, name, &Algorithm::name) > 0;
  };
  if (has("SqueezeExcite") || has("Factorize")) fill_with_patterns(*model);
  trainer.fit();

  // Composer keeps smoothed targets and drop rates in float32.
  CHECK(relative_error(tensor(losses), tensor(expected["losses"].get<Doubles>())) < 1e-6);
  REQUIRE(evaluations.size() == expected["evaluations"].size());
  for (size_t i = 0; i < evaluations.size(); ++i)
    CHECK(fingerprint_error(evaluations[i], expected["evaluations"][i]) < 1e-5);
}

void check_muon(Device device) {
  const json golden = read_golden("record");
  for (const json& expected : golden["muon"]) {
    INFO(expected["options"].dump());
    const std::vector<Tensor> weights{
        to(contiguous(pattern({6, 4, 3, 3}, 0), Layout::channels_last), device).set_requires_grad(),
        to(pattern({9, 4}, 0), device).set_requires_grad()};
    const auto optimizer = optim::optimizer(
        {{}, {weights, make_component(recipes::builtin_registry().optimizers, expected)}});
    for (int step = 0; step < 4; ++step) {
      for (const Tensor& weight : weights) set_grad(weight, pattern(weight.shape(), 10 + step));
      optimizer->set_lr(0.24 / (step + 1), 1);
      optimizer->step();
    }
    const double tolerance = expected["options"]["in_bfloat16"].get<bool>() ? 0.01 : 1e-9;
    for (size_t i = 0; i < weights.size(); ++i)
      CHECK(fingerprint_error(weights[i], expected["weights"][i]) < tolerance);
  }
}

}  // namespace stretto::testing
