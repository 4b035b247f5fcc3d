// Composer's "Getting started" tutorial: a ResNet-56 baseline on CIFAR-10, the same with three
// speed-up methods, and then one more epoch for the second model.

#include <stretto/stretto.h>

#include <filesystem>
#include <iostream>
#include <string>

using namespace stretto;

namespace {

class Tutorial {
 public:
  Tutorial(const std::filesystem::path& datadir, std::filesystem::path output, int64_t seed)
      : output_(std::move(output)), seed_(seed) {
    const data::ImageOptions images{.mean = {0.507, 0.487, 0.441}, .std = {0.267, 0.256, 0.276}};
    train_ = data::loader(data::cifar10(datadir, Split::train, images),
                          {.batch_size = 1024, .shuffle = true});
    test_ = data::loader(data::cifar10(datadir, Split::test, images), {.batch_size = 1024});
  }

  void run() {
    fit("baseline", fresh_options());

    TrainerOptions options = fresh_options();
    options.algorithms = {
        algorithms::label_smoothing({.smoothing = 0.1}),
        algorithms::blurpool(),
        algorithms::progressive_resizing(
            {.initial_scale = 0.6, .finetune_fraction = 0.34, .whole_epochs = true}),
    };
    fit("sped_up", options);

    // The model and the optimizer carry on, and the model keeps its blur.
    options.max_duration = "1ep";
    options.scheduler = optim::constant();
    options.algorithms = {algorithms::label_smoothing({.smoothing = 0.1})};
    fit("fourth_epoch", options);

    recipes::write_report({output_ / "baseline", output_ / "sped_up", output_ / "fourth_epoch"},
                          output_ / "report.html");
    std::cout << "report: " << (output_ / "report.html").string() << '\n';
  }

 private:
  TrainerOptions fresh_options() const {
    seed_all(seed_);
    const nn::ModelPtr model = nn::resnet_cifar({.depth = 56, .num_classes = 10});
    return {
        .model = model,
        .train_dataloader = train_,
        .eval_dataloader = test_,
        .max_duration = "3ep",
        .optimizer = optim::decoupled_sgdw(model->parameters(),
                                           {.lr = 0.05, .momentum = 0.9, .weight_decay = 2e-3}),
        .scheduler = optim::linear_with_warmup({.t_warmup = "1ep", .alpha_f = 1.0}),
    };
  }

  void fit(const std::string& name, TrainerOptions options) const {
    const auto history = in_memory_logger();
    options.loggers = {progress_bar(), history, jsonl_logger(output_ / name / "metrics.jsonl")};
    Trainer trainer(std::move(options));
    trainer.fit();

    const State& state = trainer.state();
    const auto series = history->get_timeseries("metrics/eval/Accuracy");
    std::cout << name << ": " << state.timestamp.total_wct + state.eval_seconds
              << " s; accuracy after each epoch:";
    for (const double accuracy : series.at("metrics/eval/Accuracy")) std::cout << ' ' << accuracy;
    std::cout << '\n' << std::flush;
  }

  std::filesystem::path output_;
  int64_t seed_;
  data::LoaderPtr train_;
  data::LoaderPtr test_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path output = argc > 2 ? argv[2] : "runs/getting_started";
  if (argc < 2 || argc > 4 || argv[1][0] == '-') {
    throw UsageError("usage: getting_started DATADIR [OUTPUT_DIR [SEED]]");
  }
  if (std::filesystem::exists(output) && !std::filesystem::is_empty(output)) {
    throw UsageError(output.string() + " is not empty; name another directory after DATADIR");
  }
  Tutorial(argv[1], output, argc > 3 ? std::stoll(argv[3]) : 42).run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
