#include "stretto/recipes/recipe.h"

#include "stretto/nn/layers.h"
#include "stretto/runtime/devices.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

using recipes::Recipe;

constexpr const char* usual = R"(model:
  mnist_classifier: {num_classes: 10}
train_dataset:
  mnist: {datadir: /data}
optimizers:
  decoupled_sgdw: {lr: 0.05, momentum: 0.9, weight_decay: 0.002}
algorithms:
  - label_smoothing: {smoothing: 0.2}
  - blurpool: {}
max_duration: 3ep
train_batch_size: 1000
seed: 42
)";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  REQUIRE(text.find(from) != std::string::npos);
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string resolved(const std::string& yaml, const Strings& overrides = {}) {
  return Recipe::parse(yaml, "my.yaml", {.overrides = overrides}).to_yaml();
}

std::string with(const std::string& from, const std::string& to) {
  return resolved(replaced(usual, from, to));
}

struct Width {
  int64_t features = 1;

  std::vector<Option> describe() {
    return {{"features", features, "Outputs", {.range = Range::at_least(1), .required = true}}};
  }
};

}  // namespace

TEST_CASE("a recipe reads the same however it is saved or spelled") {
  const std::string expected = resolved(usual);
  CHECK(resolved("\xEF\xBB\xBF" + replaced(usual, "\n", "\r\n")) == expected);
  CHECK(resolved(std::string("# A comment\n---\n") + usual + "...\n") == expected);
  CHECK(with("\n", "\r") == expected);
  CHECK(with("0.002", "2e-3") == expected);
  CHECK(with("3ep", "3EP") == expected);
  CHECK(with("1000", "1e3") == expected);
  CHECK(with("max_duration: 3ep", "max_epochs: 3") == expected);
  CHECK(with("train_batch_size", "total_batch_size") == expected);
  CHECK(with("optimizers:\n ", "optimizer:\n  -") == expected);
  CHECK(with("  - ", "  ") == expected);
  CHECK(with("blurpool: {}", "blurpool") == expected);
  CHECK(with("blurpool: {}", "blurpool:") == expected);
  CHECK(with("{smoothing", "{alpha") == expected);
  CHECK(with("{lr: 0.05,", "{<<: {lr: 9, momentum: 0}, lr: 0.05,") == expected);
  CHECK(with("seed: 42", "seed: 42\ndevice: {auto: {}}\nload_path: ~") == expected);
  const Variable home("HOME", "/data");
  CHECK(with("/data", "~") == expected);
  CHECK(with("/data", "~/my data") == with("/data", "/data/my data"));
}

TEST_CASE("the resolved recipe is complete, and resolves to itself") {
  for (const std::string& name : recipes::bundled_recipes()) {
    const std::string yaml = Recipe::load(name).to_yaml();
    CHECK(resolved(yaml) == yaml);
  }
  const std::string yaml = resolved(replaced(usual, "seed: 42", R"(run_name: "null")"),
                                    {"parameter_groups={match: '*.bias'}"});
  CHECK(resolved(yaml) == yaml);
  CHECK_MENTIONS(yaml, "eval_batch_size: 1000", "min_channels: 16", "shuffle: true",
                 "augment: false", "progress_bar");
  CHECK(yaml.find("seed: ~") == std::string::npos);
  CHECK_MENTIONS(with("mnist: ", "cifar10: "), "augment: true", "mean: [0.4914, 0.4822, 0.4465]");
  CHECK_MENTIONS(with("train_dataset:\n  mnist", "val_dataset:\n  cifar10"), "augment: false",
                 "shuffle: false", "drop_last: false");
}

TEST_CASE("overrides reach anywhere") {
  CHECK(resolved(usual, {"optimizers.decoupled_sgdw.lr=1e-2"}) == with("0.05", "0.01"));
  CHECK(resolved(usual, {"optimizer.decoupled_sgdw.lr=1e-2"}) == with("0.05", "0.01"));
  CHECK(resolved(usual, {"algorithms.label_smoothing.alpha=0.3"}) == with("0.2", "0.3"));
  CHECK(resolved(usual, {"algorithms.1.blurpool.blur_first=no"}) ==
        with("{}", "{blur_first: false}"));
  CHECK(resolved(usual, {"algorithms=[label_smoothing]", "algorithms.label_smoothing.smoothing=0.2",
                         "algorithms.blurpool={}"}) == resolved(usual));
  CHECK_MENTIONS(resolved(usual, {"train_dataset.mnist.mean=[0.5]", "dataloader.num_workers=3"}),
                 "mean: [0.5]", "num_workers: 3");
  CHECK(resolved(usual, {"algorithms.blurpool=null"}) == with("  - blurpool: {}\n", ""));
  CHECK(resolved(usual, {"schedulers=cosine_decay", "schedulers.cosine_annealing.alpha_f=0.5"}) ==
        resolved(usual, {"schedulers.cosine_decay.alpha_f=0.5"}));
  CHECK(resolved(usual, {"algorithms=blurpool", "algorithms.label_smoothing={}"}) ==
        resolved(usual, {"algorithms=[blurpool, label_smoothing]"}));
  CHECK_MENTIONS(
      Recipe::load("tutorial_baseline", {{"val_dataset.cifar10.datadir=/own"}, "/both"}).to_yaml(),
      "/own", "/both");
  CHECK_REFUSED(resolved(usual, {"seed"}), "'seed'", "KEY=VALUE");
  CHECK_REFUSED(resolved(usual, {"sede=1"}), "argument 'sede=1'", "did you mean 'seed'");
  CHECK_REFUSED(resolved(usual, {"seed.x=1"}), "single value");
  CHECK_REFUSED(resolved(usual, {"algorithms.2.x=1"}), "no item 2");
  CHECK_REFUSED(resolved(usual, {"optimizers.adam.lr=1"}), "takes one optimizer",
                "optimizers={adam");
}

TEST_CASE("faults give the file, the line, and what would be right") {
  CHECK_REFUSED(with("max_duration", "max_duraton"), "my.yaml:10", "'max_duraton'",
                "did you mean 'max_duration'");
  CHECK_REFUSED(with("blurpool", "blur_pool"), "my.yaml:9", "unknown algorithm 'blur_pool'",
                "did you mean 'blurpool'");
  CHECK_REFUSED(with("momentum", "momentun"), "my.yaml:6", "optimizers.decoupled_sgdw",
                "did you mean 'momentum'");
  CHECK_REFUSED(with("lr:", "learning_rate:"), "the nearest is", "lr, momentum");
  CHECK_REFUSED(with("seed: 42", "schedulers: {step: {step_size: 1sec}}"), "my.yaml:12",
                "step_size", "1sec");
  CHECK_REFUSED(with("/data", "/data, mean: [125]"), "my.yaml:4", "mean", "in [0, 1]");
  CHECK_REFUSED(with("0.2", "1.2"), "my.yaml:8", "algorithms.label_smoothing.smoothing",
                "in [0, 1]", "1.2");
  CHECK_REFUSED(with("0.05", "0,05"), "my.yaml:6", "'05'");
  CHECK_REFUSED(with("0.05", ".nan"), "my.yaml:6", "expected a number");
  CHECK_REFUSED(with("1000", "2.5"), "my.yaml:11", "train_batch_size", "whole number");
  CHECK_REFUSED(with("1000", "[1]"), "my.yaml:11", "single value");
  CHECK_REFUSED(with("3ep", "3 epochs"), "my.yaml:10", "not a time");
  CHECK_REFUSED(with("3ep", "0.5dur"), "my.yaml:10", "max_duration", "ep, ba, sp, tok or iter");
  CHECK_REFUSED(with("seed: 42", "device: gpuu"), "my.yaml:12", "did you mean 'gpu'");
  CHECK_REFUSED(with("seed: 42", "precision: fp16"), "did you mean 'amp_fp16'");
  CHECK_REFUSED(with("seed: 42", "pin_memory: true"), "did you mean 'dataloader.pin_memory'");
  CHECK_REFUSED(with("seed: 42", "max_duration: 1ep"), "my.yaml:12", "twice");
  CHECK_REFUSED(with("seed: 42", "max_epochs: 1"), "my.yaml:12", "two names");
  CHECK_REFUSED(with("seed: 42", "schedulers: [step]"), "my.yaml:12", "needs 'step_size'");
  CHECK_REFUSED(with("seed: 42", "---\nseed: 42"), "my.yaml:12", "second document");
  CHECK_REFUSED(with("momentum: 0.9", "nesterov: true"), "my.yaml:6", "nesterov needs momentum");
  CHECK_REFUSED(with("  mnist: ", "\tmnist: "), "my.yaml:4", "tabs");
  CHECK_REFUSED(resolved("seed: 1"), "my.yaml", "no model");
  CHECK_REFUSED(resolved(""), "my.yaml", "a recipe is a mapping");
  CHECK_REFUSED(Recipe::load("tutorial_basline"), "did you mean 'tutorial_baseline'");
  CHECK_REFUSED(Recipe::load("absent.yaml"), "absent.yaml", "No such file");
}

TEST_CASE("recipes past the limits are refused") {
  CHECK_REFUSED(Recipe::load("/dev/zero"), "limit of 1048576 bytes");
  CHECK_REFUSED(resolved("a: " + std::string(40, '[') + std::string(40, ']')), "nested");
  CHECK_REFUSED(resolved("a: " + std::string(100'000, '[')), "my.yaml");
  CHECK_REFUSED(resolved("a: &a [*a]"), "nested");
  std::string laughs = "a: &a [x, x]\n";
  for (char name = 'b'; name <= 'z'; ++name) {
    const char before = static_cast<char>(name - 1);
    laughs += {name, ':', ' ', '&', name, ' ', '[', '*', before, ',', ' ', '*', before, ']', '\n'};
  }
  CHECK_REFUSED(resolved(laughs), "aliases expanded");
}

TEST_CASE("a recipe builds a trainer, with groups that have their own rules") {
  const TempDir directory;
  write_mnist(directory, 20);
  const auto build = [&](const Strings& overrides) {
    return Recipe::parse(replaced(usual, "1000", "10"), "my.yaml", {overrides, directory.path()})
        .for_training();
  };
  const TrainerOptions options = build({"loggers=[]", R"(parameter_groups=[
      {match: ['*.bias', 'bn.*'], optimizer: {decoupled_sgdw: {weight_decay: 0}}, schedulers: {constant: {alpha: 0.5}}},
      {match: 'fc*', optimizer: adam}])"});
  const Trainer trainer(options);
  const auto& groups = options.optimizer->groups();
  CHECK((groups[0].parameters.size() == 2 && groups[1].parameters.size() == 6 &&
         groups[2].parameters.size() == 2));
  CHECK((options.optimizer->lr(0) == 0.05 && options.optimizer->lr(1) == 0.025 &&
         options.optimizer->lr(2) == 1e-3));
  CHECK((options.algorithms.size() == 2 && options.loggers.empty() && !options.eval_dataloader));

  CHECK_REFUSED(build({"parameter_groups={match: head.*}"}), "head.*", "fc2.bias");
  CHECK_REFUSED(build({"model.mnist_classifier.num_classes=5"}), "10 classes", "5 outputs");
  CHECK_REFUSED(build({"model=resnet_cifar"}), "train_dataset", "[1, 28, 28]");
  CHECK_REFUSED(build({"max_duration=null"}), "no max_duration");

  CHECK_REFUSED(build({"device=gpu"}), "gpu");
}

TEST_CASE("a program's own components are read, checked and recorded like ours") {
  recipes::RecipeOptions options;
  options.registry.models.add<Width>(
      {"line"}, [](const Width& width) { return nn::classifier(nn::linear({2, width.features})); });
  options.registry.datasets.add(
      {"points"}, [](recipes::NoOptions, const recipes::Context& context) {
        return data::tensors(float_pattern({context.split == Split::test ? 4 : 8, 2}, 0),
                             label_pattern({4}, 1, 3));
      });
  const Recipe recipe = Recipe::parse(
      "{model: {line: {features: 3}}, val_dataset: points, loggers: []}", "mine", options);
  CHECK_MENTIONS(recipe.to_yaml(), "features: 3");
  CHECK(Trainer(recipe.for_evaluation()).eval().contains("Accuracy"));
  CHECK_REFUSED(Recipe::parse("model: {line: {features: 0}}", "mine", options), "mine:1",
                "at least 1");
  CHECK_REFUSED(
      options.registry.datasets.add({"mnist"}, [](recipes::NoOptions) { return nullptr; }),
      "already", "mnist");
}

TEST_CASE("checking that a model fits its data leaves no copy of its weights") {
  empty_cache(Device::cpu());
  const int64_t before = memory_stats(Device::cpu()).allocated_bytes;
  const TrainerOptions options =
      Recipe::parse(
          "model: resnet_cifar\ntrain_dataset: {synthetic: {total_dataset_size: 1}}\n"
          "train_batch_size: 1\nmax_duration: 1ba\n",
          "r.yaml")
          .for_training();
  int64_t weights = 0;
  for (const Tensor& parameter : options.model->parameters()) weights += 4 * parameter.numel();
  CHECK(memory_stats(Device::cpu()).allocated_bytes - before < 2 * weights);
}

}  // namespace stretto::testing
