#include "stretto/data/image_folder.h"
#include "stretto/nn/models.h"
#include "stretto/nn/weights.h"
#include "stretto/recipes/recipe.h"
#include "testing/photos.h"
#include "testing/resuming.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

constexpr const char* pets_recipe = R"(
model: {resnet_cifar: {model_name: resnet_20, num_classes: 2}}
train_dataset: {image_folder: {crop_size: 8, index_cache: none}}
val_dataset: {image_folder: {resize_size: 9, crop_size: 8, index_cache: none}}
datadir: pets
optimizers: {adam: {lr: 0.01}}
max_duration: 30ep
eval_interval: 1dur
save_interval: 1dur
train_batch_size: 8
seed: 1
)";

std::vector<json> lines_of_json(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  std::vector<json> lines;
  for (const std::string& line : split(trimmed(outcome.out), '\n'))
    lines.push_back(json::parse(line));
  return lines;
}

}  // namespace

TEST_CASE("a model learns a folder, and predict names its classes far from the data") {
  const Shell shell;
  write_photos(shell.directory, "pets", 4);
  const Outcome trained = shell.run(
      {"train", "-f", shell.directory.write("pets.yaml", pets_recipe), "--run-dir", "run"});
  CHECK(lines_of_json(trained).at(0)["metrics/eval/Accuracy"] == 1);
  fs::rename("pets/val/dog/0.png", "a=\"b\".jpg");
  fs::rename("pets/val/cat/0.jpg", "c.jpg");

  fs::rename("pets/val/dog", "pets/val/wolf");
  const Outcome refused = shell.run({"train", "-f", "pets.yaml", "--run-dir", "other"});
  CHECK(refused.status == 2);
  CHECK_MENTIONS(refused.err, "only in the training data: 'dog'",
                 "only in the validation data: 'wolf'");
  CHECK_MENTIONS(shell.run({"eval", "-f", "pets.yaml", "--weights", "run/weights.safetensors"}).err,
                 "only in the weights: 'dog'");
  fs::rename("pets/train/dog", "pets/train/wolf");
  CHECK_MENTIONS(shell
                     .run({"train", "-f", "pets.yaml", "--run-dir", "run", "autoresume=true",
                           "max_duration=31ep"})
                     .err,
                 "only in the checkpoint: 'dog'");

  fs::remove_all("pets");
  const auto predict = [&](Strings more) {
    more.insert(more.begin(), {"predict", "-f", "run/config.yaml", "--weights", "run"});
    return shell.run(more);
  };
  const std::vector<json> lines = lines_of_json(predict({"a=\"b\".jpg", "c.jpg", "device=cpu"}));
  REQUIRE(lines.size() == 2);
  CHECK((lines[0]["input"] == json("a=\"b\".jpg") && lines[0]["class"] == json("dog") &&
         lines[1]["class"] == json("cat") && lines[1]["index"] == 0));
  CHECK(lines[0]["probability"].get<double>() + lines[0]["top"][1]["probability"].get<double>() ==
        doctest::Approx(1));
  CHECK(lines_of_json(predict({"c.jpg", "val_dataset=null"})).at(0)["class"] == json("cat"));
  const json renamed = lines_of_json(predict({"c.jpg", "--top", "1", "--classes",
                                              shell.directory.write("names",
                                                                    "\xEF\xBB\xBF"
                                                                    "chat \r\nchien\r\n\r\n")}))
                           .at(0);
  CHECK((renamed["class"] == json("chat") && renamed["top"].size() == 1));

  CHECK_MENTIONS(predict({"c.jpg", "--classes", shell.directory.write("one", "chat")}).err,
                 "1 names", "2 outputs");
  CHECK_MENTIONS(predict({"c.jpg", "val_dataset={synthetic: {}}"}).err, "how to prepare an input");
  const Outcome partly = predict({"names", "c.jpg"});
  CHECK((partly.status == 1 && json::parse(partly.out)["class"] == json("cat")));
  CHECK_MENTIONS(partly.err, "names: it is in none", "1 of the 2 inputs");
  CHECK_MENTIONS(predict({"c.jpg", "model.resnet_cifar.num_classes=3"}).err, "config.yaml");
  CHECK((predict({"missing.jpg"}).status == 2 && predict({"run"}).status == 2 &&
         predict({"names"}).status == 1));
}

TEST_CASE("a program whose second fit has other classes can be resumed") {
  const TempDir directory;
  write_photos(directory, "pets", 1);
  fs::rename(directory / "pets/val/dog", directory / "pets/val/wolf");
  const auto images = [&](Split split) {
    return data::loader(
        data::image_folder(directory / "pets", split, {.crop_size = 4, .index_cache = "none"}),
        {.batch_size = 2});
  };
  for (const int pause : {2, 3, 0}) {
    TrainerOptions options{.model = tiny_run("1ba").model,
                           .train_dataloader = images(Split::train),
                           .max_duration = "2ep",
                           .run_directory = directory / "run",
                           .save_folder = "saved",
                           .autoresume = true};
    pause_at(options, pause);
    Trainer trainer(options);
    trainer.fit();
    if (trainer.state().status == FitStatus::finished)
      trainer.fit({.duration = "2ep", .train_dataloader = images(Split::test)});
    if (pause == 0)
      CHECK((trainer.state().timestamp.epoch == 4 &&
             trainer.state().class_names == Strings{"cat", "wolf"}));
  }
}

TEST_CASE("predict takes a Hugging Face folder, and knows the classes of published datasets") {
  const Shell shell;
  const std::string photo = golden_path("images/large.jpg");
  const auto favouring = [&](const nn::ModelPtr& model, const std::string& bias, int64_t label) {
    fill_(select(model->state_dict().at(bias), 0, label), 1000);
    fs::create_directories("model");
    nn::save_weights(*model, "model/model.safetensors");
  };
  const auto predicted = [&](Strings arguments) {
    arguments.insert(arguments.begin(), {"predict", "--weights", "model", photo, "-f"});
    return lines_of_json(shell.run(arguments)).at(0)["class"].get<std::string>();
  };
  favouring(nn::mnist_classifier(), "fc2.bias", 7);
  CHECK(predicted({"classify_mnist_cpu", "val_dataset={fashion_mnist: {}}"}) == "Sneaker");
  favouring(nn::resnet_cifar({.depth = 20, .num_classes = 1000}), "fc.bias", 281);
  CHECK(predicted({"resnet50_baseline",
                   "model={resnet_cifar: {model_name: resnet_20, num_classes: 1000}}",
                   "val_dataset.imagenet.crop_size=8"}) == "tabby");
  favouring(nn::resnet_cifar({.depth = 20, .num_classes = 2}), "fc.bias", 1);
  const std::string recipe = shell.directory.write("pets.yaml", pets_recipe);
  CHECK(predicted({recipe}) == "1");
  write_photos(shell.directory, "pets", 1);
  CHECK(predicted({recipe}) == "dog");
  shell.directory.write("model/config.json", R"({"id2label": {"1": "yes", "0": "no"}})");
  CHECK(predicted({recipe}) == "yes");
}

TEST_CASE("the ResNet-50 recipes train from an image folder") {
  const TempDir directory;
  write_photos(directory, "pets", 2);
  for (const std::string name :
       {"resnet50_baseline", "resnet50_mild", "resnet50_medium", "resnet50_hot"}) {
    CAPTURE(name);
    // A narrow network and small crops keep this quick; every layer and method is there.
    recipes::Recipe recipe = recipes::Recipe::load(
        name, {{"model.resnet.width_per_group=1", "model.resnet.num_classes=2",
                "train_dataset.imagenet.crop_size=24", "val_dataset.imagenet.crop_size=24",
                "train_dataset.imagenet.index_cache=none", "val_dataset.imagenet.index_cache=none",
                "train_batch_size=4", "optimizers.decoupled_sgdw.lr=1e-4", "max_duration=2ba",
                "eval_interval=1dur", "loggers=[]", "device=cpu"},
               directory / "pets"});
    if (name == "resnet50_medium" || name == "resnet50_hot")
      recipe.set("algorithms.sam.interval", 2);
    Trainer trainer = recipe.trainer();
    trainer.fit();
    CHECK((trainer.state().timestamp.batch == 2 &&
           std::isfinite(trainer.state().eval_metric("CrossEntropy"))));
  }
}

TEST_CASE("the fine-tuning recipe keeps the published body, and makes a new head") {
  const TempDir directory;
  write_photos(directory, "pets", 1);
  const nn::ModelPtr published = nn::resnet({.depth = 18});
  fs::create_directory(directory / "published");
  nn::save_weights(*published, directory / "published/model.safetensors");
  const Variable cache_home("XDG_CACHE_HOME", directory / "cache");
  recipes::Recipe recipe = recipes::Recipe::load(
      "finetune", {{"train_dataset.image_folder.crop_size=16", "val_dataset=null",
                    "max_duration=1ba", "loggers=[]", "device=cpu"},
                   directory / "pets"});
  Trainer trainer = recipe.set("load_path", directory / "published").trainer();
  const StateDict weights = trainer.state().model->state_dict();
  CHECK(relative_error(weights.at("layer4.1.conv2.weight"),
                       published->state_dict().at("layer4.1.conv2.weight")) == 0);
  CHECK((weights.at("fc.weight").shape() == Shape{2, 512} &&
         trainer.state().class_names == Strings{"cat", "dog"}));
  trainer.fit();
  CHECK(trainer.state().timestamp.sample == 2);
}

TEST_CASE(
    "cifar10_fast gives each kind of parameter its rule, and can train on a part of the data") {
  const TempDir directory;
  write_cifar10(directory, "cifar-10-batches-bin", 2);
  const auto recipe_for = [&](int count) {
    return recipes::Recipe::load(
        "cifar10_fast",
        {{"train_dataset.cifar10.first_sample=3",
          fmt::format("train_dataset.cifar10.num_samples={}", count),
          "model.airbench.widths=[24, 24, 24]", "train_batch_size=2", "loggers=[]", "device=cpu"},
         directory.path()});
  };
  Trainer trainer = recipe_for(2).trainer();
  trainer.fit();
  Strings groups;
  for (const optim::ParameterGroup& group : trainer.state().optimizer->groups())
    groups.push_back(fmt::format("{} {}", group.parameters.size(), group.rule.name()));
  CHECK(groups == Strings{"12 SGD", "2 SGD", "1 SGD", "6 Muon"});
  CHECK((trainer.state().timestamp.batch == 8 && trainer.state().optimizer->lr(1) == 0));
  CHECK(!trainer.state().model->parameters().at(1).requires_grad());
  CHECK_REFUSED(recipe_for(8).trainer(), "past the 10 samples");
}

TEST_CASE("each method has a row in the overview, and a listed section in the manual") {
  const std::string manual = read_file(STRETTO_SOURCE_DIR "/docs/methods.md", 1 << 20);
  const std::string overview = Shell().run({"list", "algorithms", "--overview"}).out;
  for (const recipes::Component& method : recipes::builtin_registry().algorithms.components()) {
    const std::string& name = method.info.name;
    INFO(name);
    CHECK(overview.find(method.info.summary) != std::string::npos);
    CHECK(manual.find("(#" + name + ")") != std::string::npos);
    CHECK(manual.find("\n### " + name + "\n") != std::string::npos);
  }
}

}  // namespace stretto::testing
