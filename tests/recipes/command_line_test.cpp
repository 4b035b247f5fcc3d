#include "core/files.h"
#include "testing/golden.h"
#include "testing/shell.h"

namespace stretto::testing {

TEST_CASE("train learns and fills a run directory, which eval, report and a rerun can use") {
  const Shell shell;
  const Outcome trained = shell.train({"--run-dir", "first run", "max_duration=15ep", "seed=null"});
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  const json result = json::parse(trained.out);
  CHECK((result["run_directory"] == "first run" && result["time/batch"] == 30));
  CHECK(result["metrics/eval/Accuracy"] > 0.5);
  CHECK_MENTIONS(trained.err, "epoch 15/15", "samples/s", "left", "eval/Accuracy");
  CHECK(trained.err.find('\r') == std::string::npos);
  CHECK_MENTIONS(shell.directory.read("first run/report.html"), "first run",
                 "Accuracy (eval) by epoch");

  const Outcome evaluated =
      shell.run({"eval", "-f", "first run/config.yaml", "--weights",
                 "first run/weights.safetensors", "train_dataset.mnist.datadir=absent"});
  CHECK(json::parse(evaluated.out) ==
        json{{"samples", 40},
             {"metrics/eval/Accuracy", result["metrics/eval/Accuracy"]},
             {"metrics/eval/CrossEntropy", result["metrics/eval/CrossEntropy"]}});

  const std::string again =
      json::parse(shell.run({"train", "-f", "first run/config.yaml"}).out)["run_directory"];
  CHECK(again.starts_with("runs/"));
  CHECK(shell.directory.read(again + "/weights.safetensors") ==
        shell.directory.read("first run/weights.safetensors"));
  CHECK(shell.run({"report", "first run", again, "-o", "both.html"}).out == "both.html\n");
  CHECK_MENTIONS(shell.directory.read("both.html"), "first run", again.substr(5));
}

TEST_CASE(
    "the run directory comes from the flag, the environment or the name, and is never reused") {
  const Shell shell;
  CHECK(shell.train({"run_name=../out"}).status == 0);
  const std::string log = shell.directory.read("runs/_._out/metrics.jsonl");
  const Outcome second = shell.train({"run_name=../out"});
  CHECK(second.status == 2);
  CHECK_MENTIONS(second.err, "runs/_._out", "not empty");
  CHECK(shell.directory.read("runs/_._out/metrics.jsonl") == log);
  const Variable named("STRETTO_RUN_DIRECTORY", "from environment");
  CHECK(json::parse(shell.train({}).out)["run_directory"] == "from environment");
  CHECK(json::parse(shell.train({"--run-dir", "from flag"}).out)["run_directory"] == "from flag");
}

TEST_CASE("a wrong call exits with 2 and writes nothing") {
  const Shell shell;
  const auto check = [&](const Outcome& outcome, const std::string& mention) {
    CHECK((outcome.status == 2 && outcome.out.empty() && !fs::exists("runs")));
    CHECK_MENTIONS(outcome.err, mention);
  };
  check(shell.run({}), "name a command");
  check(shell.run({"traim"}), "did you mean 'train'");
  check(shell.run({"train"}), "--file");
  check(shell.train({"--rundir", "x"}), "--rundir");
  check(shell.train({"grad_acum=2"}), "did you mean 'grad_accum'");
  check(shell.train({"--datadir", "absent"}), "absent does not exist");
  check(shell.train({"schedulers={constant_with_warmup: {t_warmup: 5sp}}"}), "t_warmup");
  check(shell.train({"load_path=absent", "load_weights_only=true"}), "absent");
  check(shell.run({"report", "data"}), "not a run directory");
  check(shell.run({"list", "algorithms", "blurpol"}), "did you mean 'blurpool'");
  check(shell.run({"bench", "step", "--model", "resnet_57", "--batch-size", "2"}),
        "did you mean 'resnet_56'");
  check(
      shell.run({"bench", "step", "--model", "resnet_9", "--batch-size", "2", "--image-size", "5"}),
      "--image-size");
  check(shell.run({"bench", "ops", "convolve"}), "basic blocks");
  check(shell.run({"bench", "step", "--model", "resnet_20", "--batch-size", "0"}), "--batch-size");
}

TEST_CASE("a run that fails in its first batch does not block its directory") {
  const Shell shell;
  CHECK(shell.train({"--run-dir", "run", "algorithms.progressive_resizing.resize_targets=true"})
            .status == 2);
  CHECK(shell.train({"--run-dir", "run"}).status == 0);
}

TEST_CASE("a failure while running exits with 1, and keeps the log") {
  const Shell shell;
  const Outcome diverged =
      shell.train({"--run-dir", "run", "max_duration=20ep", "optimizers.sgd.lr=1e30"});
  CHECK(diverged.status == 1);
  CHECK_MENTIONS(diverged.err, "the loss is", "at batch");
  CHECK(shell.run({"report", "run"}).status == 0);
  const Outcome damaged = shell.run(
      {"eval", "-f", "classify_mnist_cpu", "--weights", shell.directory.write("w", "not weights")});
  CHECK(damaged.status == 1);
  CHECK_MENTIONS(damaged.err, shell.directory / "w");
}

TEST_CASE("bench, list, info and help print their results") {
  const Shell shell;
  for (const char* model : {"resnet20", "mnist_classifier"}) {
    const json bench = json::parse(
        shell.run({"bench", "step", "--model", model, "--batch-size", "2", "--steps", "1"}).out);
    CHECK((bench["samples_per_sec"] > 0 && bench["peak_rss_mb"] > 0));
  }
  const json inference =
      json::parse(shell
                      .run({"bench", "step", "--model", "resnet20", "--batch-size", "1", "--steps",
                            "1", "--inference", "--blurpool"})
                      .out);
  CHECK((inference["inference"] == true && inference["samples_per_sec"] > 0));
  CHECK_MENTIONS(shell.run({"bench", "ops", "1x1, stride 2, 16 to", "--device", "cpu"}).out,
                 "Measured peaks", "GB/s", "conv2d_backward", "%");
  CHECK_MENTIONS(shell.run({"list"}).out, "resnet_cifar", "polynomial_with_warmup",
                 "tutorial_sped_up");
  CHECK_MENTIONS(shell.run({"list", "algorithm", "progressive_resizing"}).out, "initial_scale: 0.5",
                 "in [0, 1]", "resize, crop");
  CHECK_MENTIONS(shell.run({"list", "recipes", "tutorial_baseline"}).out, "train_batch_size: 1024");
  CHECK_MENTIONS(shell.run({"info"}).out, version(), "instruction set", "thread");
  CHECK_MENTIONS(shell.run({"train", "--help"}).out, "--run-dir");
}

TEST_CASE("the manual's tables are those of today's components") {
  const bool is_current = Shell().run({"list", "--markdown"}).out ==
                          read_file(STRETTO_SOURCE_DIR "/docs/components.md", 1 << 20);
  CHECK_MESSAGE(is_current, "run: stretto list --markdown > docs/components.md");
}

}  // namespace stretto::testing
