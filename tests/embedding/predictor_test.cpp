#include "stretto/tasks/predictor.h"

#include <span>

#include "stretto/algorithms/all.h"
#include "stretto/nn/weights.h"
#include "stretto/recipes/recipe.h"
#include "testing/methods.h"
#include "testing/photos.h"
#include "testing/shell.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

std::span<const std::byte> bytes_in(const std::string& text) {
  return std::as_bytes(std::span(text));
}

}  // namespace

TEST_CASE("a predictor repeats the surgery of each method, from a file or a buffer") {
  const TempDir directory;
  for (const auto& [name, settings] : active_options().items()) {
    INFO(name);
    if (name == "no_op_model") continue;
    const TrainerOptions options = run_with_methods({active_method(name)}, "1ep");
    Trainer trainer(options);
    trainer.fit();
    trainer.save_weights(directory / "weights.safetensors");
    const auto fresh_model = [] { return run_with_methods({}, "1ep").model; };
    const Batch batch = options.eval_dataloader->batch(0, 0);

    TrainerOptions loading = run_with_methods({}, "1ep");
    loading.load_path = directory.path();
    loading.load_weights_only = true;
    const Tensor expected = Trainer(loading).predict().at(0);

    const std::string buffer = directory.read("weights.safetensors");
    const Predictor from_buffer({.model = fresh_model(), .load_buffer = bytes_in(buffer)});
    CHECK(relative_error(from_buffer(batch), expected) == 0);
    const Predictor with_method({.model = fresh_model(),
                                 .load_path = directory.path(),
                                 .algorithms = {active_method(name)}});
    CHECK((relative_error(with_method(batch.inputs), expected) < 1e-6) ==
          (name != "test_time_augmentation"));
  }
}

TEST_CASE(
    "a predictor records nothing, draws nothing from its caller, and widens mixed precision") {
  const nn::ModelPtr model = tiny_run("1ep").model;
  const uint64_t position = default_generator().position();
  const Predictor predictor({.model = model, .precision = Precision::amp_bf16});
  const Tensor outputs = predictor(float_pattern({2, 3, 4, 4}, 0));
  CHECK(default_generator().position() == position);
  CHECK((outputs.dtype() == DType::float32 && !outputs.requires_grad()));
  CHECK_FAILS(predictor(zeros({2, 5, 4, 4})), "[2, 5]");
  CHECK_REFUSED(predictor(Tensor()), "undefined");
  CHECK_REFUSED(Predictor({}), "no model");
}

TEST_CASE("weights load from a buffer, and a damaged one changes nothing") {
  const TempDir directory;
  Trainer trainer(tiny_run("1ep"));
  trainer.fit();
  trainer.save_weights(directory / "weights");
  std::string buffer = directory.read("weights");
  const nn::ModelPtr model = tiny_run("1ep").model;
  const Doubles untrained = all_weights(*model).to_vector<double>();
  CHECK_FAILS(nn::load_weights(*model, bytes_in(buffer).first(buffer.size() - 1)), "the buffer");
  CHECK_FAILS(nn::load_weights(*model, bytes_in("")), "the buffer", "0 bytes");
  CHECK_REFUSED(Predictor({.model = model, .load_path = "x", .load_buffer = bytes_in(buffer)}),
                "not both");
  CHECK_FAILS(Predictor({.model = model, .load_buffer = std::span<const std::byte>()}), "0 bytes");
  buffer.back() ^= 1;
  CHECK_FAILS(Predictor({.model = model, .load_buffer = bytes_in(buffer)}), "the buffer",
              "checksum");
  CHECK(all_weights(*model).to_vector<double>() == untrained);
  buffer.back() ^= 1;
  nn::load_weights(*model, bytes_in(buffer));
  CHECK(all_weights(*model).to_vector() == all_weights(*trainer.state().model).to_vector());
}

TEST_CASE(
    "a run directory alone gives the trained model, wherever it was trained and has been moved") {
  const Shell shell;
  write_photos(shell.directory, "photos", 2);
  shell.directory.write("recipe.yaml", R"(
model: {resnet_cifar: {model_name: resnet_20, num_classes: 2}}
train_dataset: {image_folder: {datadir: photos, resize_size: 16, crop_size: 16}}
val_dataset: {image_folder: {datadir: photos, resize_size: 16, crop_size: 16}}
algorithms: [blurpool, {squeeze_excite: {min_channels: 32}}]
callbacks: lr_monitor
max_duration: 2ep
train_batch_size: 4
)");
  const Outcome trained = shell.run({"train", "-f", "recipe.yaml", "--run-dir", "run"});
  REQUIRE(trained.status == 0);
  fs::rename("run", "moved");
  std::string config = shell.directory.read("moved/config.yaml");
  shell.directory.write("moved/config.yaml",
                        config.replace(config.find("device: cpu"), 11, "device: gpu"));
  const double loss = json::parse(trained.out)["metrics/eval/CrossEntropy"];
  CHECK(json::parse(shell.run({"eval", "-f", "moved"}).out)["metrics/eval/CrossEntropy"] == loss);

  fs::copy("photos/val/cat/0.jpg", "cat.jpg");
  fs::copy("photos/val/dog/0.png", "dog.png");
  fs::remove_all("photos");
  fs::remove("recipe.yaml");
  const recipes::Recipe recipe = recipes::Recipe::of_run("moved");
  const Predictor predictor = recipe.predictor();
  CHECK(predictor.class_names() == Strings{"cat", "dog"});
  const Tensor logits = predictor(recipe.prepare({"cat.jpg", "dog.png"}));
  CHECK(cross_entropy(logits, tensor<int64_t>({0, 1})).item() ==
        doctest::Approx(loss).epsilon(1e-5));
  CHECK(shell.run({"predict", "-f", "moved", "cat.jpg"}).status == 0);

  CHECK_REFUSED(recipe.prepare({}), "nothing to predict");
  CHECK_REFUSED(recipes::Recipe::of_run("data"), "not a run directory");
  CHECK_REFUSED(recipes::Recipe::load("tutorial_baseline").predictor(), "load_path");
  CHECK_MENTIONS(shell.run({"eval", "-f", "tutorial_baseline"}).err, "--weights");
  fs::remove("moved/weights.safetensors");
  CHECK_REFUSED(recipe.predictor(), "moved", "weights.safetensors");
}

}  // namespace stretto::testing
