#include "testing/classifiers.h"
#include "testing/photos.h"

namespace stretto::testing {
namespace {

/// What the command line says for `input`, less the input itself.
json answer_of(const Shell& shell, Strings arguments, const std::string& input) {
  arguments.insert(arguments.begin(), "predict");
  arguments.push_back(input);
  json answer = result_of(shell.run(arguments));
  answer.erase("input");
  return answer;
}

json answer_of_folder(const std::string& folder, const std::string& input) {
  return json::parse(Predictor({.load_path = folder}).predict(input).to_json());
}

class TwoOutputs : public nn::Model {
 public:
  nn::Outputs named_outputs(const Batch& batch) override {
    return {.named = {{"double", 2 * batch.inputs}, {"half", batch.inputs / 2}}};
  }
};

}  // namespace

TEST_CASE("a predictor takes a module that has no loss, and repeats its surgery") {
  const TempDir directory;
  const auto make = [] {
    return nn::sequential({nn::conv2d({.in_channels = 3, .out_channels = 4, .kernel_size = 3}),
                           nn::max_pool2d({.kernel_size = 2})});
  };
  const Tensor x = float_pattern({2, 3, 8, 8}, 0);
  const nn::ModulePtr blurred = make();
  const Tensor sharp = (*blurred)(x);
  algorithms::apply_blurpool(*blurred);
  REQUIRE(relative_error((*blurred)(x), sharp) > 1e-3);
  nn::save_weights(*blurred, directory / "w.safetensors");

  const Predictor predictor({.model = make(), .load_path = directory / "w.safetensors"});
  CHECK(relative_error(predictor(x), (*blurred)(x)) < 1e-6);
  CHECK(predictor.task() == nullptr);
  CHECK_REFUSED(predictor.predict("a.png"), "no task");
  CHECK(relative_error(Predictor({.model = make(),
                                  .load_path = directory / "w.safetensors",
                                  .load_exclude_algorithms = {"blurpool"}})(x),
                       sharp) < 1e-6);
  CHECK_REFUSED(Predictor({.load_path = directory / "w.safetensors"}), "w.safetensors",
                "config.json");
}

TEST_CASE("a predictor gives a model's named outputs") {
  const Predictor predictor({.model = std::make_shared<TwoOutputs>()});
  CHECK(predictor.named_outputs({.inputs = tensor({3.F})}).at("half").item() == 1.5);
  CHECK_REFUSED(predictor(tensor({3.F})), "named_outputs");
  CHECK_REFUSED(predictor.folder(), "no load_path");
}

TEST_CASE("a run directory's path is all that a predictor needs") {
  const PhotoShell shell;
  const std::string photo = shell.directory.write("photo.jpg", image_bytes("large.jpg"));
  result_of(shell.train_on_photos(
      "run", {"algorithms=blurpool", "train_dataset.image_folder.crop_size=12",
              "model={resnet_cifar: {model_name: resnet_20, num_classes: 3}}"}));
  const json expected = answer_of(shell, {"-f", "run"}, photo);
  CHECK(answer_of_folder("run", photo) == expected);
  CHECK(answer_of_folder("run/checkpoints/latest-rank0.safetensors", photo) == expected);

  result_of(shell.train({"--run-dir", "digits"}));
  CHECK(answer_of_folder("digits", photo)["probability"] ==
        answer_of(shell, {"-f", "digits"}, photo)["probability"]);

  result_of(shell.train_on_photos("spec", {"train_data_spec={normalize: {mean: 1}}"}));
  CHECK_REFUSED(answer_of_folder("spec", photo), "Recipe::of_run");
}

TEST_CASE("a published folder's path is all that a predictor needs") {
  const Shell shell;
  save_classifier("bert", {"a", "b"});
  CHECK(answer_of_folder("bert", "fine so [SEP] poor") ==
        answer_of(shell, {"-f", "bert_finetune", "--weights", "bert"}, "fine so [SEP] poor"));

  nn::save_weights(*nn::resnet({.depth = 18, .num_classes = 2}), "timm/model.safetensors");
  shell.directory.write("timm/config.json", R"({"architecture": "resnet18", "num_classes": 2,
    "label_names": ["x", "y"], "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 0.95}})");
  const std::string photo = shell.directory.write("photo.jpg", image_bytes("large.jpg"));
  CHECK(answer_of_folder("timm", photo) ==
        answer_of(shell, {"-f", "finetune", "--weights", "timm"}, photo));
  CHECK(tasks::ModelFolder("timm").class_names() == Strings{"x", "y"});

  shell.directory.write("timm/config.json", R"({"architecture": "convnext_tiny"})");
  CHECK_REFUSED(Predictor({.load_path = "timm"}), "timm", "'convnext_tiny' is not supported");
  CHECK_REFUSED(Predictor({.load_path = "absent"}), "absent");
}

TEST_CASE("a run directory of the first release is a model folder") {
  const Shell shell;
  fs::copy(STRETTO_SOURCE_DIR "/tests/fixtures/runs-v1", ".", fs::copy_options::recursive);
  for (const auto& [name, input] :
       {std::pair<std::string, std::string>("images", "photos/3/0.png"), {"text", "the lid"}}) {
    fs::copy(name + "-trained-on.safetensors", "runs/" + name + "/weights.safetensors");
    CHECK(answer_of_folder("runs/" + name, input) ==
          answer_of(shell, {"-f", "runs/" + name}, input));
  }
}

TEST_CASE("the published BERT-base predicts from its path alone" *
          doctest::test_suite("published")) {
  const fs::path root = environment("STRETTO_PRETRAINED_DIR");
  if (root.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  CHECK(
      answer_of_folder(root / "bert-base-uncased", "The capital of France is [MASK].")["output"] ==
      "The capital of France is paris.");
}

}  // namespace stretto::testing
