

#include "core/text.h"
#include "draws.h"
#include "stretto/algorithms/all.h"
#include "testing/checks.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {

using namespace algorithms;

TEST_CASE("each method gives Composer's losses and evaluations, on the same draws") {
  const json runs = read_golden("method_runs");
  for (const json& run : runs) {
    check_method_run(run, Device::cpu());
    // A method that did nothing would not pass.
    const bool changes_numbers =
        !run["methods"].empty() && run["methods"][0]["name"] != json("channels_last");
    const auto last_norm = [](const json& of) { return of["evaluations"].back()[1].get<double>(); };
    if (changes_numbers) CHECK(std::abs(last_norm(run) / last_norm(runs[0]) - 1) > 1e-4);
  }
}

TEST_CASE("the functions for hand-written loops are Composer's") {
  const json expected = read_golden("method_functions");
  const Batch batch{pattern({4, 3, 10, 12}, 0), label_pattern({4, 10, 12}, 1, 5)};
  const Tensor order = tensor<int64_t>({2, 0, 3, 1});
  CHECK(fingerprint_error(mixup_batch(batch, {.mixing = 0.7, .indices = order}).inputs,
                          expected["mixup"]) < 1e-9);
  const Mixture pasted = cutmix_batch(batch, {.bbox = {{1, 2, 7, 11}}, .indices = order});
  CHECK(fingerprint_error(pasted.inputs, expected["cutmix"]) < 1e-9);
  CHECK(1 - pasted.share.item() == doctest::Approx(expected["cutmix_kept_share"].get<double>()));
  CHECK(relative_error(
            unsqueeze(pasted.targets({}, batch.targets), 1),
            cutmix_batch({unsqueeze(batch.targets, 1)}, {.bbox = {{1, 2, 7, 11}}, .indices = order})
                .inputs) == 0);

  seed_all(5);
  const Batch thinned = colout_batch(batch, {0.3, 0.2});
  Generator random(5);
  CHECK(fingerprint_error(thinned.inputs, expected["colout"][0]) < 1e-9);
  CHECK(fingerprint_error(thinned.targets, expected["colout"][1]) < 1e-9);
  CHECK(fingerprint_error(colout_image(select(batch.inputs, 0, 0), random, {0.3, 0.2}),
                          expected["colout"][2]) < 1e-9);

  const nn::ModelPtr no_op = make_no_op_model(10);
  const Batch labelled{batch.inputs, tensor<int64_t>({3, 0, 9, 4})};
  const Tensor loss = no_op->loss(no_op->forward_batch(labelled), labelled);
  loss.backward();
  CHECK(Doubles{loss.item(), no_op->parameters().at(0).grad().item()} ==
        expected["no_op_model"].get<Doubles>());
}

TEST_CASE("low-precision group norm is Composer's, and says when it cannot act") {
  const nn::ModulePtr model = nn::sequential({nn::group_norm({2, 6})});
  fill_with_patterns(*model);
  const Tensor images = float_pattern({3, 6, 5, 7}, 0, -1, 3);
  {
    const Autocast autocast(DType::bfloat16);
    CHECK(model->forward(images).dtype() == DType::float32);
    CHECK(apply_low_precision_groupnorm(*model) == 1);
    const Tensor output = model->forward(images);
    CHECK(output.dtype() == DType::bfloat16);
    CHECK(fingerprint_error(output, read_golden("method_functions")["low_precision_groupnorm"]) <
          0x1p-8);
  }
  CHECK(model->forward(images).dtype() == DType::float32);
  const Messages messages;
  const Trainer trainer({.model = network_for_methods(),
                         .algorithms = {low_precision_groupnorm()},
                         .precision = Precision::fp32});
  CHECK_MENTIONS(messages.text, "does nothing with the precision fp32");
}

TEST_CASE("SWA anneals the rate as PyTorch's SWALR does") {
  for (const auto strategy : {AnnealStrategy::linear, AnnealStrategy::cos}) {
    TrainerOptions options = tiny_run("5ba");
    options.algorithms = {swa({"0dur", "1dur", "1ba", true, strategy, 3, 0.02})};
    const Doubles rates = observe_fit(options, Event::after_train_batch,
                                      [](State& state) { return state.optimizer->lr(); });
    const json expected = read_golden(
        "method_functions")["swa_rates"][enum_names(strategy)[static_cast<int>(strategy)]];
    CHECK(relative_error(tensor(rates), tensor(expected.get<Doubles>())) < 1e-12);
  }
}

TEST_CASE("scaling the schedule is the trainer's scale_schedule_ratio") {
  const optim::Scheduler schedule = optim::multistep({.milestones = {"2ep", "0.75dur"}});
  const auto rates = [](const TrainerOptions& options) {
    return observe_fit(options, Event::batch_start,
                       [](State& state) { return state.optimizer->lr(); });
  };
  TrainerOptions by_ratio = tiny_run("8ep");
  by_ratio.scheduler = schedule;
  TrainerOptions by_method = by_ratio;
  TrainerOptions by_function = tiny_run("4ep");
  by_ratio.scale_schedule_ratio = 0.5;
  by_method.algorithms = {scale_schedule({0.5})};
  by_function.scheduler = scale_scheduler(schedule, 0.5);
  CHECK(relative_error(tensor(rates(by_ratio)),
                       tensor({0.1, 0.1, 0.01, 0.01, 0.01, 0.01, 0.001, 0.001})) < 1e-12);
  CHECK((rates(by_method) == rates(by_ratio) && rates(by_function) == rates(by_ratio)));
  by_method.algorithms = {scale_schedule({0.01})};
  CHECK_REFUSED(Trainer(by_method), "leaves nothing");
}

TEST_CASE("RandAugment and AugMix give the pixels of Composer and PIL") {
  const StateDict golden = load_safetensors(golden_path("images.safetensors")).tensors;
  int compared = 0;
  for (const auto& [key, expected] : golden) {
    const Strings parts = split(key, '/');  // The method, channels, set, depth and seed.
    if (parts[0] != "randaugment" && parts[0] != "augmix") continue;
    AugmentationSet set{};
    Option("set", set, "").set({parts[2]});
    const Tensor& image = golden.at(parts[1] == "1" ? "grey" : "file/rgb.png");
    Generator random(std::stoi(parts[4]));
    const int64_t depth = std::stoi(parts[3]);
    const Tensor result =
        parts[0] == "augmix"
            ? augmix_image(image, random, {.depth = depth, .augmentation_set = set})
            : randaugment_image(image, random, {9, depth, set});
    CHECK_MESSAGE(max(abs(to(result, DType::int32) - expected)).item() <= 1, key);
    ++compared;
  }
  CHECK(compared > 60);
  Generator random(0);
  CHECK_FAILS(randaugment_image(zeros({3, 4, 4}), random), "uint8", "float32");
  CHECK_FAILS(augmix_image(zeros({4, 4, 4}, {DType::uint8}), random), "grey or RGB");
  CHECK(randaugment_image(zeros({3, 1, 1}, {DType::uint8}), random, {10, 100}).numel() == 3);
}

TEST_CASE("shares have the moments of the beta distribution") {
  Generator random(1);
  for (const double alpha : {1e-4, 0.2, 1.0, 8.0}) {
    Doubles shares(20'000);
    for (double& share : shares) share = draw_beta(random, alpha);
    CHECK(std::abs(mean(tensor(shares)).item() - 0.5) < 0.01);
    CHECK(std::abs(var(tensor(shares)).item() * 4 * (2 * alpha + 1) - 1) < 0.03);
  }
}

}  // namespace stretto::testing
