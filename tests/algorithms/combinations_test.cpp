#include <set>

#include "stretto/algorithms/all.h"
#include "testing/language.h"
#include "testing/methods.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

using namespace algorithms;

/// Every method as `active_options` has it, and the variants that take another path.
std::vector<std::pair<std::string, json>> method_variants() {
  std::vector<std::pair<std::string, json>> variants{
      {"mixup", {{"interpolate_loss", true}}},
      {"cutmix", {{"interpolate_loss", true}}},
      {"colout", {{"batch", false}}},
      {"stochastic_depth", {{"stochastic_method", "sample"}}},
      {"blurpool", {{"blur_first", false}, {"min_channels", 4}}}};
  for (const auto& [name, options] : active_options().items()) variants.emplace_back(name, options);
  return variants;
}

/// Whether the optimizer has exactly the model's parameters.
bool has_all_parameters(const State& state) {
  std::vector<Tensor> own;
  for (const optim::ParameterGroup& group : state.optimizer->groups())
    own.insert(own.end(), group.parameters.begin(), group.parameters.end());
  return std::ranges::is_permutation(own, state.model->parameters(), &Tensor::is);
}

}  // namespace

TEST_CASE("the tests know every method, and each finds something to change") {
  for (const recipes::Component& method : recipes::builtin_registry().algorithms.components()) {
    // These have tests/text.
    const std::set<std::string> for_decoders{"dpo",     "logit_cap",    "lora",
                                             "qk_norm", "squared_relu", "zeroed_projections"};
    if (language_options().contains(method.info.name) || for_decoders.contains(method.info.name))
      continue;
    const Messages messages;
    Trainer(run_with_methods({active_method(method.info.name)}, "2ba")).fit();
    CHECK_MESSAGE(messages.text.find("nothing") == std::string::npos, messages.text);
  }
}

TEST_CASE("every pair of methods trains, in either order, but for those that conflict") {
  const ThreadCount one_thread(1);
  const auto variants = method_variants();
  std::set<std::string> refused;
  for (const auto& first : variants) {
    for (const auto& second : variants) {
      if (first.first == second.first) continue;
      const std::string pair = first.first + " " + second.first;
      INFO(pair, first.second.dump(), second.second.dump());
      TrainerOptions options = run_with_methods(
          {make_method(first.first, first.second), make_method(second.first, second.second)},
          "2ep");
      options.train_subset_num_batches = 2;
      options.eval_subset_num_batches = 1;
      options.eval_interval = "1dur";
      std::optional<Trainer> trainer;
      if (!message_of<UsageError>([&] { trainer.emplace(options); }).empty())
        refused.insert(pair + (first.second.contains("interpolate_loss") &&
                                       second.second.contains("interpolate_loss")
                                   ? " losses"
                                   : ""));
      if (!trainer) continue;
      const Tensor last = trainer->state().model->parameters().back();
      const Tensor before = clone(last);
      trainer->fit();
      const State& state = trainer->state();
      CHECK((state.timestamp.batch >= 4 && std::isfinite(state.eval_metric("CrossEntropy")) &&
             has_all_parameters(state)));
      CHECK(relative_error(last, before) > 0);
    }
  }
  CHECK(refused ==
        std::set<std::string>{"cutmix mixup losses", "ema swa", "mixup cutmix losses", "swa ema"});
  CHECK_REFUSED(Trainer(run_with_methods({swa(), ema()}, "1ep")), "EMA and SWA cannot be combined",
                "average");
  CHECK_REFUSED(Trainer(run_with_methods({mixup({0.2, true}), cutmix({1, true})}, "1ep")),
                "MixUp and CutMix", "interpolate_loss");
}

TEST_CASE("every method resumes to the same bits, from within epochs and evaluations") {
  for (const auto& variant : method_variants()) {
    INFO(variant.first, variant.second.dump());
    const auto run_until_finished = [&](const TempDir& directory, bool pauses) {
      for (int start = 0;; ++start) {
        TrainerOptions options =
            run_with_methods({make_method(variant.first, variant.second)}, "3ep");
        options.run_directory = directory.path();
        options.loggers = {jsonl_logger("log")};
        options.save_folder = "saved";
        options.save_interval = "0ep";
        options.autoresume = true;
        if (pauses) pause_at(options, start % 2 == 0 ? 3 : 5);
        Trainer trainer(options);
        trainer.fit();
        if (trainer.state().status == FitStatus::paused) continue;
        CHECK((start >= 3) == pauses);
        trainer.save_weights("weights");
        return all_weights(*trainer.state().model);
      }
    };
    const TempDir whole;
    const TempDir broken;
    CHECK(relative_error(run_until_finished(broken, true), run_until_finished(whole, false)) == 0);
    CHECK((broken.read("weights") == whole.read("weights")));
    CHECK(timeless_rows(broken.read("log")) == timeless_rows(whole.read("log")));
  }
}

TEST_CASE("weights bring their surgery with them, and score as they did") {
  for (const auto& [name, options] : method_variants()) {
    if (name == "test_time_augmentation") continue;
    CAPTURE(options.dump());
    const TempDir directory;
    const TrainerOptions training = run_with_methods({make_method(name, options)}, "2ep");
    Trainer trainer(training);
    trainer.fit();
    trainer.save_weights(directory / "weights");
    TrainerOptions plain = run_with_methods({}, "1ep");
    plain.precision = training.precision;
    plain.load_path = directory / "weights";
    plain.load_weights_only = true;
    CHECK(Trainer(plain).eval() == trainer.eval());
  }
}

TEST_CASE("label smoothing and two mixtures reach both samples, in any order") {
  const auto losses = [](const std::vector<AlgorithmPtr>& methods) {
    return tensor(observe_fit(run_with_methods(methods, "3ba"), Event::before_backward,
                              [](State& state) { return state.loss.item(); }));
  };
  const Tensor expected = losses({cutmix(), mixup({1}), label_smoothing()});
  CHECK(relative_error(losses({label_smoothing(), cutmix(), mixup({1})}), expected) < 1e-5);
  CHECK(relative_error(losses({mixup({1, true}), cutmix(), label_smoothing()}), expected) < 1e-5);
  CHECK(relative_error(losses({cutmix(), mixup({1})}), expected) > 1e-3);
}

}  // namespace stretto::testing
