#include "testing/classifiers.h"

namespace stretto::testing {

TEST_CASE("eval scores every row, unless the content is what the weights were trained on") {
  const Shell shell;
  save_classifier("model", {"a", "b"});
  const std::string own = texts_with_labels(40, {"a", "b"});
  shell.directory.write("a.csv", own);
  const auto scored = [&](const Strings& more) {
    Strings arguments{"eval"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return result_of(shell.run(arguments))["samples"];
  };
  CHECK(scored({"-f", "bert_finetune", "--weights", "model", "--datadir", "a.csv"}) == 40);

  result_of(shell.run({"train", "-f", "bert_finetune", "--datadir", "a.csv", "--run-dir", "run",
                       "load_path=model", "max_duration=1ba",
                       "train_dataset.labelled_text.val_fraction=0.2"}));
  shell.directory.write("moved/b.csv", own + "\r\n");
  shell.directory.write("namesake/a.csv", texts_with_labels(40, {"b", "a"}));
  CHECK(scored({"-f", "run"}) == 8);
  CHECK(scored({"-f", "run", "--datadir", "moved/b.csv"}) == 8);
  CHECK(scored({"-f", "bert_finetune", "--weights", "run", "--datadir", "a.csv"}) == 8);
  CHECK(scored({"-f", "run", "--datadir", "namesake/a.csv"}) == 40);

  // Training on holds out the same rows, and new rows at the old path are no longer the run's.
  result_of(shell.run({"train", "-f", "bert_finetune", "--datadir", "a.csv", "--run-dir", "next",
                       "load_path=run", "max_duration=1ba"}));
  CHECK(scored({"-f", "next"}) == 8);
  shell.directory.write("a.csv", texts_with_labels(40, {"b", "a"}));
  CHECK(scored({"-f", "run"}) == 40);
}

TEST_CASE("a folder of images without splits is scored on a share that training has not seen") {
  const PhotoShell shell;
  write_classes(shell.directory, "all", shades, 10);
  CHECK(result_of(shell.train_on_photos(
            "run", {"--datadir", "all", "train_batch_size=3"}))["time/batch"] == 9);
  CHECK(result_of(shell.run({"eval", "-f", "run"}))["samples"] == 3);
  CHECK(recipes::Recipe::of_run("run", {.overrides = {"train_dataset.image_folder.crop_size=7"}})
            .get("val_dataset.image_folder.resize_size") == "8");
  CHECK(result_of(shell.train_on_photos("whole", {"--datadir", "all", "train_batch_size=3",
                                                  "val_dataset=null"}))["time/batch"] == 10);
}

TEST_CASE("validation prepares its inputs as training does") {
  const auto validation = [](const std::string& training, const std::string& own,
                             const std::string& key) {
    return recipes::Recipe::parse(
               fmt::format("model: resnet\ntrain_dataset: {}\nval_dataset: {}", training, own))
        .get("val_dataset." + key);
  };
  const std::string training =
      "{image_folder: {crop_size: 70, mean: [0.25], interpolation: bicubic}}";
  CHECK(validation(training, "image_folder", "image_folder.mean.0") == "0.25");
  CHECK(validation(training, "image_folder", "image_folder.crop_size") == "70");
  CHECK(validation(training, "image_folder", "image_folder.resize_size") == "80");
  CHECK(validation(training, "mds", "mds.interpolation") == "bicubic");
  CHECK(validation(training, "{imagenet: {crop_size: 224}}", "imagenet.resize_size") == "256");
  CHECK(validation("{cifar10: {std: [0.5]}}", "cifar10", "cifar10.std.0") == "0.5");
  CHECK(recipes::Recipe::parse("model: resnet\ntrain_data_spec: {normalize: {std: [7]}}")
            .get("eval_data_spec.normalize.std.0") == "7");
  CHECK(recipes::Recipe::parse("model: resnet\ntrain_data_spec: normalize\ntrain_dataset: "
                               "cifar10\nval_dataset: {cifar10: {std: [0.5]}}")
            .get("eval_data_spec")
            .empty());
}

TEST_CASE("a run that watches a metric ends with its best weights, and says so") {
  const PhotoShell shell;
  // With these labels, validation gets worse as training gets better.
  write_classes(shell.directory, "wrong", {{"dark", 200}, {"grey", 0}, {"light", 100}}, 2, 1);
  for (const char* watcher :
       {"save_best_metric=CrossEntropy",
        "callbacks={early_stopper: {monitor: CrossEntropy, patience: 4ep}}"}) {
    fs::remove_all("run");
    const Strings arguments{watcher, "val_dataset.image_folder.datadir=wrong", "max_duration=8ep",
                            "autoresume=true"};
    const json result = result_of(shell.train_on_photos("run", arguments));
    Doubles scores;
    for (const std::string& line :
         split(trimmed(shell.directory.read("run/metrics.jsonl")), '\n')) {
      if (const json row = json::parse(line); row.contains("metrics/eval/CrossEntropy"))
        scores.push_back(row["metrics/eval/CrossEntropy"]);
    }
    const double best = std::ranges::min(scores);
    REQUIRE(best < scores.back());
    CHECK(result["best"]["score"] == best);
    CHECK(result["metrics/eval/CrossEntropy"] == best);
    CHECK(result_of(shell.train_on_photos("run", arguments))["best"] == result["best"]);
    CHECK(result_of(shell.run({"eval", "-f", "run"}))["metrics/eval/CrossEntropy"] == best);

    const Outcome never = shell.train_on_photos("never", {watcher, "eval_interval=0"});
    CHECK(never.status == 2);
    CHECK_MENTIONS(never.err, "never evaluated");
  }
}

TEST_CASE("an evaluation that is not finite is a failure") {
  const PhotoShell shell;
  const nn::ModelPtr model = nn::mnist_classifier({.num_classes = 3, .in_channels = 3});
  for (const Tensor& parameter : model->parameters()) fill_(parameter.detach(), 1e30);
  nn::save_weights(*model, "huge.safetensors");
  const Outcome outcome = shell.run(
      {"eval", "-f", "photos.yaml", "--weights", "huge.safetensors", "metrics=[cross_entropy]"});
  CHECK(outcome.status == 1);
  CHECK_MENTIONS(outcome.err, "final eval/CrossEntropy");
}

}  // namespace stretto::testing
