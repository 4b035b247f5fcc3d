#include "testing/classifiers.h"
#include "testing/resuming.h"

// The fixtures are runs of the first release, each cut off at its first checkpoint, with the
// weights that it went on to. Their recipes leave to their defaults much that has changed since.
namespace stretto::testing {
namespace {

class FirstRelease : public Shell {
 public:
  FirstRelease() {
    fs::copy(STRETTO_SOURCE_DIR "/tests/fixtures/runs-v1", ".", fs::copy_options::recursive);
  }

  json resume(const std::string& name, const Strings& more = {}) const {
    Strings arguments{"train", "-f", name + ".yaml", "--run-dir", "runs/" + name};
    arguments.insert(arguments.end(), more.begin(), more.end());
    const Outcome outcome = run(arguments);
    CHECK_MENTIONS(outcome.err, "resuming from");
    return result_of(outcome);
  }

 private:
  Variable cache_{"XDG_CACHE_HOME", directory / "cache"};
};

void check_like_first_release(const std::string& name) {
  const Safetensors expected = load_safetensors(name + "-trained-on.safetensors");
  const Safetensors actual = load_safetensors("runs/" + name + "/weights.safetensors");
  const auto joined = [](const StateDict& tensors) {
    std::vector<Tensor> parts;
    for (const auto& [key, value] : tensors) parts.push_back(flatten(to(value, DType::float64)));
    return concatenate(parts);
  };
  CHECK(relative_error(joined(actual.tensors), joined(expected.tensors)) < 1e-5);
  CHECK(actual.metadata.at("state/classes") == expected.metadata.at("state/classes"));
}

}  // namespace

TEST_CASE("runs of the first release resume with their classes, splits, order and methods") {
  const FirstRelease shell;
  for (const std::string name : {"images", "text", "shards"}) {
    INFO(name);
    shell.resume(name);
    check_like_first_release(name);

    // And again, from a checkpoint that this release has saved on the way.
    if (name != "images") continue;
    fs::remove("runs/images/weights.safetensors");
    fs::remove("runs/images/checkpoints/ep3-ba18-rank0.safetensors");
    shell.resume(name);
    check_like_first_release(name);
  }
  CHECK(result_of(shell.run({"eval", "-f", "runs/text", "--datadir", "reviews"}))["samples"] == 4);
}

TEST_CASE("a sharded checkpoint of the first release is whole") {
  const FirstRelease shell;
  CHECK(shell.resume("sharded", {"max_duration=9ba"})["time/batch"] == 9);
  const Safetensors saved = load_safetensors("runs/sharded/checkpoints/latest-rank0.safetensors");
  CHECK(saved.tensors.at("state/optimizers/state/classifier.weight/step").item() == 9);
}

TEST_CASE("a run directory of the first release evaluates and predicts with its own classes") {
  const FirstRelease shell;
  for (const std::string name : {"images", "text"})
    fs::copy(name + "-trained-on.safetensors", "runs/" + name + "/weights.safetensors");
  const json images = result_of(shell.run({"eval", "-f", "runs/images", "--datadir", "photos"}));
  CHECK(images["samples"] == 36);
  CHECK(images["metrics/eval/CrossEntropy"].get<double>() == doctest::Approx(2.4732608));
  const json text = result_of(shell.run({"eval", "-f", "runs/text", "--datadir", "reviews"}));
  CHECK(text["metrics/eval/CrossEntropy"].get<double>() == doctest::Approx(1.3936235));
  const json by_recipe =
      result_of(shell.run({"eval", "-f", "text.yaml", "--weights", "runs/text"}));
  CHECK(by_recipe["metrics/eval/CrossEntropy"] == text["metrics/eval/CrossEntropy"]);
  CHECK(result_of(shell.run({"predict", "-f", "runs/text", "the lid"}))["top"].size() == 4);
}

}  // namespace stretto::testing
