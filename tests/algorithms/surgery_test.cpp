#include "stretto/algorithms/all.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/nn/models.h"
#include "stretto/nn/residual.h"
#include "stretto/nn/weights.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/launches.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

using namespace algorithms;

/// How many convolutions a step computes, and how many it differentiates.
Integers convolutions_in_step(nn::Model& model) {
  const Launches<kernels::Conv2d> forward;
  const Launches<kernels::Conv2dBackward> backward;
  model.to(DType::float64);  // Nothing is fused in this type.
  sum(model(pattern({2, 3, 8, 8}, 0))).backward();
  return {forward.count(), backward.count()};
}

}  // namespace

TEST_CASE("frozen layers and dropped blocks are not computed") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  CHECK(convolutions_in_step(*model) == Integers{21, 21});
  // The stem and the first stage are seven convolutions with their norms.
  CHECK(freeze_layers(*model, 1, {.freeze_level = 0.34}).count == 14);
  CHECK(convolutions_in_step(*model) == Integers{21, 14});
  CHECK(!model->parameters().front().grad().defined());

  const nn::ModelPtr shallow = nn::resnet_cifar({.depth = 20});
  CHECK(apply_stochastic_depth(
            *shallow, {.drop_rate = 1, .drop_distribution = DropDistribution::uniform}) == 9);
  CHECK(convolutions_in_step(*shallow) == Integers{3, 3});
}

TEST_CASE("a basic block's branch is dropped for some samples, and scaled in evaluation") {
  const auto block = std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{4, 4});
  const nn::ModulePtr model = nn::sequential({block});
  const Tensor images = float_pattern({400, 4, 2, 2}, 0, 0, 1);
  const Tensor whole = model->forward(images);
  apply_stochastic_depth(*model, {TargetBlock::basic_block, StochasticMethod::sample, 0.25});
  seed_all(0);
  const Tensor outputs = model->forward(images);
  const Tensor was_dropped = all(outputs == images, {1, 2, 3}, true);
  CHECK(std::abs(sum(was_dropped).item() - 100) < 30);
  CHECK(relative_error(outputs, where(was_dropped, images, whole)) < 1e-6);
  model->eval();
  CHECK(relative_error(model->forward(images), relu(0.75 * block->branch(images) + images)) < 1e-6);
}

TEST_CASE("stochastic depth reaches its full rate after the warm-up") {
  const auto log = in_memory_logger();
  TrainerOptions options =
      run_with_methods({stochastic_depth({.drop_rate = 1, .drop_warmup = "0.5dur"})}, "4ba");
  options.loggers = {log};
  Trainer(options).fit();
  CHECK(log->get_timeseries("stochastic_depth/drop_rate")["stochastic_depth/drop_rate"] ==
        Doubles{0, 0.5, 1, 1});
  CHECK(convolutions_in_step(*options.model)[0] <= 7);  // The last block's three are never run.
  CHECK_REFUSED(
      stochastic_depth({.stochastic_method = StochasticMethod::sample, .drop_warmup = "0.1dur"}),
      "drop_warmup");
}

TEST_CASE("new parameters join the group of their relatives, and the rest keep their state") {
  for (const bool is_in_trainer : {false, true}) {
    const nn::ModelPtr model = network_for_methods();
    std::vector<optim::ParameterGroup> groups(3, {.rule = optim::SgdOptions{.momentum = 0.9}});
    for (const auto& [name, parameter] : model->named_parameters())
      groups[parameter.dim() == 1      ? 0
             : name.starts_with("11.") ? 1
                                       : 2]
          .parameters.push_back(parameter);
    const auto optimizer = optim::optimizer(groups);
    sum(square(model->forward(float_pattern({4, 3, 6, 6}, 0)))).backward();
    optimizer->step();
    const Tensor momentum = clone(optimizer->parameter_states().at(0).at("momentum_buffer"));

    const FactorizeOptions narrow{.min_channels = 16, .min_features = 10, .latent_features = 3};
    if (is_in_trainer) {
      const Trainer trainer({.model = model,
                             .optimizer = optimizer,
                             .algorithms = {squeeze_excite({2, 8}), factorize(narrow)}});
    } else {
      apply_squeeze_excite(*model, {2, 8}, optimizer.get());
      apply_factorization(*model, narrow, optimizer.get());
    }
    Integers sizes(3);
    for (const auto& entry : model->named_parameters()) {
      const size_t group = entry.second.dim() == 1 ? 0 : entry.first.starts_with("11.") ? 1 : 2;
      CHECK_MESSAGE(
          std::ranges::count_if(optimizer->groups()[group].parameters,
                                [&](const Tensor& own) { return own.is(entry.second); }) == 1,
          entry.first);
      ++sizes[group];
    }
    for (size_t group = 0; group < 3; ++group)
      CHECK(std::ssize(optimizer->groups()[group].parameters) == sizes[group]);
    CHECK(relative_error(optimizer->parameter_states().at(0).at("momentum_buffer"), momentum) == 0);
    CHECK((model->state_dict().contains("5.se.pool_and_mlp.2.weight") &&
           model->state_dict().contains("11.module1.bias")));
  }
}

TEST_CASE("surgery says what it changed, happens once, and warns if it matches nothing") {
  for (const std::string name :
       {"blurpool", "factorize", "ghost_batchnorm", "gyro_dropout", "low_precision_groupnorm",
        "squeeze_excite", "stochastic_depth", "weight_standardization"}) {
    CAPTURE(name);
    const auto operate_on = [&](const nn::ModelPtr& model) {
      const Messages messages;
      const Trainer trainer(
          {.model = model, .algorithms = {active_method(name)}, .precision = Precision::amp_bf16});
      return messages.text;
    };
    const nn::ModelPtr model = network_for_methods();
    const StateDict before = model->state_dict();
    const std::string report = operate_on(model);
    CHECK_MENTIONS(report, name + " changed ", " layer");
    CHECK(report.find("nothing") == std::string::npos);
    CHECK(operate_on(model).empty());
    if (name != "factorize")
      CHECK(nn::load_state_dict(*model, before, {.strict = false}).unexpected.empty());
    CHECK_MENTIONS(operate_on(tiny_run("1ba").model), name + " changed nothing: the model has no");
  }
}

TEST_CASE("BlurPool and weight standardization reach the same layer in either order") {
  const auto outputs_with = [](const std::vector<AlgorithmPtr>& methods) {
    return Trainer({.model = network_for_methods(),
                    .eval_dataloader = tiny_loader(),
                    .algorithms = methods})
        .predict()
        .at(0);
  };
  const BlurPoolOptions after{.blur_first = false, .min_channels = 4};
  CHECK(relative_error(outputs_with({weight_standardization(), blurpool(after)}),
                       outputs_with({blurpool(after), weight_standardization()})) == 0);
}

TEST_CASE("an order of surgery that may change the network draws a warning") {
  const TempDir directory;
  const Messages messages;
  Trainer(run_with_methods({active_method("factorize"), weight_standardization()}, "1ba"))
      .save_weights(directory / "weights");
  CHECK(messages.text.find("list") == std::string::npos);
  TrainerOptions options = run_with_methods({weight_standardization()}, "1ba");
  options.load_path = directory / "weights";
  options.load_weights_only = true;
  const Trainer trainer(options);
  CHECK_MENTIONS(messages.text, "list it before weight_standardization",
                 "list Factorize, then WeightStandardization");
  options = run_with_methods({blurpool()}, "1ba");
  options.load_path = directory / "weights";
  options.load_weights_only = true;
  const Trainer blurred(options);
  CHECK_MENTIONS(messages.text, "do not record BlurPool");
}

TEST_CASE("ghost batch norm takes short batches, and says when it has nothing to cut") {
  const nn::ModulePtr model = nn::sequential({nn::batch_norm({3})});
  const Tensor images = float_pattern({5, 3, 2, 2}, 0);
  const Tensor plain = model->forward(images);
  apply_ghost_batchnorm(*model, {8});
  CHECK(relative_error(model->forward(images), plain) == 0);
  const Messages messages;
  Trainer(run_with_methods({ghost_batchnorm()}, "1ba")).fit();
  CHECK_MENTIONS(messages.text, "ghost_batchnorm does nothing", "8 samples", "32");
}

TEST_CASE("gyro dropout counts its own passes in a hand-written loop, for any batch size") {
  const nn::ModulePtr model = nn::sequential({nn::dropout()});
  CHECK(apply_gyro_dropout(*model, 64, {.p = 0.75, .sigma = 64, .tau = 2}) == 1);
  const auto next = [&] { return model->forward(ones({5, 400, 1, 2})); };
  const Tensor first = next();
  CHECK((max(first).item() == 4 && std::abs(mean(first).item() - 1) < 0.25));
  CHECK(relative_error(select(first, 0, 0), select(first, 0, 2)) == 0);
  CHECK(relative_error(select(first, 0, 0), select(first, 0, 3)) > 0);
  CHECK(relative_error(next(), first) == 0);
  CHECK(relative_error(next(), first) > 0);
}

TEST_CASE("channels-last lays out the filters of later surgery too") {
  const TrainerOptions options =
      run_with_methods({channels_last(), active_method("factorize")}, "1ba");
  Trainer(options).fit();
  for (const Tensor& parameter : options.model->parameters()) {
    if (parameter.dim() == 4) CHECK(parameter.is_contiguous(Layout::channels_last));
  }
}

}  // namespace stretto::testing
