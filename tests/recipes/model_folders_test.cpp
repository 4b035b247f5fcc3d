#include <regex>

#include "core/files.h"
#include "nn/folder_files.h"
#include "testing/classifiers.h"
#include "testing/http_server.h"
#include "testing/photos.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

double probability_of_first(const Outcome& outcome) {
  for (const json& guess : json(result_of(outcome)["top"])) {
    if (guess["index"] == 0) return guess["probability"];
  }
  return NAN;
}

nn::ModelPtr patterned_resnet(int64_t classes) {
  const nn::ModelPtr model = nn::resnet({.depth = 18, .num_classes = classes});
  model->eval();
  return model;
}

double first_probability(nn::Model& model, const std::string& image,
                         const data::ImageFolderOptions& options) {
  const Tensor input = data::loader(data::image_files({image}, options), {})->batch(0, 0).inputs;
  const NoGrad no_grad;
  return softmax(model(input), 1).to_vector<double>()[0];
}

std::string name_in_transformers(std::string name) {
  for (const auto& [pattern, replacement] : std::vector<std::pair<const char*, const char*>>{
           {"^conv1", "resnet.embedder.embedder.convolution"},
           {"^bn1", "resnet.embedder.embedder.normalization"},
           {"^fc", "classifier.1"},
           {"downsample.0", "shortcut.convolution"},
           {"downsample.1", "shortcut.normalization"},
           {"conv1", "layer.0.convolution"},
           {"conv2", "layer.1.convolution"},
           {"bn1", "layer.0.normalization"},
           {"bn2", "layer.1.normalization"}})
    name = std::regex_replace(name, std::regex(pattern), replacement);
  return name.starts_with("layer")
             ? fmt::format("resnet.encoder.stages.{}.layers{}", name[5] - '1', name.substr(6))
             : name;
}

}  // namespace

TEST_CASE("a timm folder sets the depth, the classes and the preprocessing") {
  const PhotoShell shell;
  const nn::ModelPtr model = patterned_resnet(3);
  nn::save_weights(*model, "timm/model.safetensors");
  json config = json::parse(
      R"({"architecture": "resnet18", "num_classes": 3, "label_names": ["light", "dark", "grey"],
    "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 0.95, "interpolation": "bicubic", "mean": [0.5, 0.4, 0.3], "std": [0.1, 0.2, 0.3]}})");
  shell.directory.write("timm/config.json", config.dump());
  const std::string photo = shell.directory.write("photo.jpg", image_bytes("large.jpg"));
  data::ImageFolderOptions timm{.resize_size = 33,
                                .crop_size = 32,
                                .interpolation = data::ResizeFilter::bicubic,
                                .mean = {0.5, 0.4, 0.3},
                                .std = {0.1, 0.2, 0.3}};
  const Strings predict{"predict", "-f", "resnet50_baseline", "--weights", "timm", photo};
  CHECK(probability_of_first(shell.run(predict)) ==
        doctest::Approx(first_probability(*model, photo, timm)).epsilon(1e-5));

  SUBCASE("an older folder has the same keys at the top level") {
    json flat = config["pretrained_cfg"];
    flat.update(
        {{"architecture", "resnet18"}, {"num_classes", 3}, {"labels", config["label_names"]}});
    shell.directory.write("timm/config.json", flat.dump());
    CHECK(probability_of_first(shell.run(predict)) ==
          doctest::Approx(first_probability(*model, photo, timm)).epsilon(1e-5));
    CHECK(nn::read_class_names("timm") == Strings{"light", "dark", "grey"});
  }
  SUBCASE("a resumed run keeps the crop, and one with surgery is not offered to timm") {
    for (const char* length : {"max_duration=1ba", "max_duration=2ba"})
      result_of(
          shell.run({"train", "-f", "finetune", "--datadir", "photos", "--run-dir", "run",
                     "load_path=timm", "model.resnet.num_classes=3", length, "train_batch_size=2",
                     "val_dataset=null", "autoresume=true", "algorithms=blurpool", "optimizers=sgd",
                     "parameter_groups=[]", "train_dataset.image_folder.index_cache=none"}));
    const json saved = json::parse(shell.directory.read("run/config.json"));
    CHECK(saved["architecture"] == "stretto-resnet18");
    CHECK(static_cast<int>(32 / saved["pretrained_cfg"]["crop_pct"].get<double>()) == 33);
    CHECK(nn::read_resnet_config("run").depth == 18);
  }
  SUBCASE("an override still wins") {
    timm.resize_size = 42;
    timm.crop_size = 40;
    CHECK(probability_of_first(shell.run({"predict", "-f", "finetune", "--weights", "timm",
                                          "train_dataset.image_folder.crop_size=40", photo})) ==
          doctest::Approx(first_probability(*model, photo, timm)).epsilon(1e-5));
  }
  SUBCASE("fine-tuning keeps them, and its run is such a folder") {
    result_of(shell.run({"train", "-f", "finetune", "--datadir", "photos", "--run-dir", "run",
                         "load_path=timm", "model.resnet.num_classes=3", "max_duration=1ba",
                         "train_batch_size=2", "optimizers.adamw.lr=0", "parameter_groups=[]",
                         "save_interval=0", "train_dataset.image_folder.index_cache=none"}));
    const auto recipe = recipes::Recipe::load("run/config.yaml");
    CHECK(recipe.get("train_dataset.image_folder.interpolation") == "bicubic");
    CHECK(recipe.get("val_dataset.image_folder.resize_size") == "33");
    const tasks::ImagePreprocessing saved =
        tasks::ModelFolder("run").image_preprocessing().value_or(tasks::ImagePreprocessing());
    CHECK(
        (saved.size == 32 && static_cast<int>(32 / saved.crop_pct) == 33 && saved.std == timm.std));
    CHECK(nn::read_class_names("run") == Strings{"light", "dark", "grey"});
    CHECK(relative_error(load_safetensors("run/model.safetensors").tensors["fc.weight"],
                         model->state_dict()["fc.weight"]) == 0);
  }
  SUBCASE("what cannot be followed is refused by name") {
    for (const auto& [path, value] :
         std::map<std::string, json>{{"/architecture", "resnet18d"},
                                     {"/global_pool", "max"},
                                     {"/model_args/act_layer", "silu"},
                                     {"/pretrained_cfg/crop_mode", "border"},
                                     {"/pretrained_cfg/interpolation", "lanczos"}}) {
      json other = config;
      other[json::json_pointer(path)] = value;
      shell.directory.write("timm/config.json", other.dump());
      const Outcome refused = shell.run(predict);
      CHECK(refused.status == 2);
      CHECK_MENTIONS(refused.err, path.substr(path.rfind('/') + 1));
    }
  }
}

TEST_CASE("a ResNet of transformers loads, with its image processor") {
  const Shell shell;
  const nn::ModelPtr model = patterned_resnet(2);
  StateDict renamed;
  for (const auto& [name, value] : model->state_dict()) renamed[name_in_transformers(name)] = value;
  save_safetensors("hf/model.safetensors", renamed);
  json config = json::parse(
      R"({"model_type": "resnet", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic", "id2label": {"0": "a", "1": "b"}})");
  shell.directory.write("hf/config.json", config.dump());
  shell.directory.write(
      "hf/preprocessor_config.json",
      R"({"feature_extractor_type": "ConvNextFeatureExtractor", "size": 28, "crop_pct": 0.875, "resample": 3})");
  const std::string photo = shell.directory.write("photo.jpg", image_bytes("large.jpg"));
  CHECK(probability_of_first(shell.run({"predict", "-f", "finetune", "--weights", "hf", photo})) ==
        doctest::Approx(first_probability(*model, photo,
                                          {.resize_size = 32,
                                           .crop_size = 28,
                                           .interpolation = data::ResizeFilter::bicubic,
                                           .mean = {0.5},
                                           .std = {0.5}}))
            .epsilon(1e-5));

  config["downsample_in_bottleneck"] = true;  // The same tensors, and another network.
  shell.directory.write("hf/config.json", config.dump());
  CHECK_REFUSED(nn::load_weights(*model, "hf"), "downsample_in_bottleneck");
}

TEST_CASE("only an ImageNet model gets ImageNet's classes") {
  const PhotoShell shell;
  const nn::ModelPtr model = nn::mnist_classifier({.num_classes = 1000, .in_channels = 3});
  const StateDict weights = model->state_dict();
  const Tensor bias = weights.at(model->classifier_head().value_or("") + "bias");
  fill_(select(bias, 0, 217), 50);
  nn::save_weights(*model, "w/model.safetensors");
  const Strings common{"-f", "photos.yaml", "--weights", "w",
                       "model.mnist_classifier.num_classes=1000"};
  const auto run = [&](const char* command, const Strings& more) {
    Strings arguments{command};
    arguments.insert(arguments.end(), common.begin(), common.end());
    arguments.insert(arguments.end(), more.begin(), more.end());
    return shell.run(arguments);
  };
  write_classes(shell.directory, "dogs", {{"n01440764", 0}}, 1);
  write_classes(shell.directory, "dogs", {{"n02102040", 0}}, 3);
  CHECK(result_of(run("predict", {"photos/val/dark/0.png"}))["class"] == "217");
  CHECK_MENTIONS(run("eval", {"--datadir", "dogs"}).err, "do not say which of their 1000 outputs");

  shell.directory.write(
      "w/config.json",
      R"({"architecture": "other", "num_classes": 1000, "pretrained_cfg": {"tag": "a1_in1k", "input_size": [3, 12, 12]}})");
  CHECK(result_of(run("predict", {"photos/val/dark/0.png"}))["class"] == "English springer");
  CHECK(result_of(run("eval", {"--datadir", "dogs"}))["metrics/eval/Accuracy"] == 0.75);
}

TEST_CASE("classes are matched by name, and a head keeps those that it knows") {
  const Shell shell;
  const auto model = save_classifier("model", {"up", "down", "level"});
  const Tensor head = model->state_dict()["classifier.weight"];
  const auto tuned_on = [&](const Strings& labels) {
    const std::string run = join(labels, "-");
    shell.directory.write("a.csv", texts_with_labels(24, labels));
    result_of(shell.run({"train", "-f", "bert_finetune", "--datadir", "a.csv", "--run-dir", run,
                         "load_path=model", "optimizers.adamw.lr=0", "max_duration=1ba"}));
    return std::pair(nn::read_class_names(run),
                     load_safetensors(run + "/model.safetensors").tensors["classifier.weight"]);
  };
  const auto [same, kept] = tuned_on({"down", "level", "up"});
  CHECK(same == Strings{"up", "down", "level"});
  CHECK(relative_error(kept, head) == 0);

  const auto [more, grown] = tuned_on({"aside", "down", "level", "up"});
  CHECK(more == Strings{"aside", "down", "level", "up"});
  CHECK(relative_error(select(grown, 0, 3), select(head, 0, 0)) == 0);

  const auto [others, fresh] = tuned_on({"a", "b", "c"});
  CHECK(others == Strings{"a", "b", "c"});
  CHECK(max(abs(fresh)).item() < 0.2);
}

TEST_CASE("a test folder that lacks a class is scored by name") {
  const PhotoShell shell;
  REQUIRE(result_of(shell.train_on_photos("run", {"max_duration=25ep", "eval_interval=25ep",
                                                  "save_interval=0"}))["metrics/eval/Accuracy"] ==
          1);
  write_classes(shell.directory, "test", {{"dark", 0}, {"light", 200}}, 3, 2);
  const json scores = result_of(shell.run({"eval", "-f", "run", "--datadir", "test"}));
  CHECK(scores["samples"] == 6);
  CHECK(scores["metrics/eval/Accuracy"] == 1);

  const Strings lines = split(trimmed(shell.run({"predict", "-f", "run", "test"}).out), '\n');
  REQUIRE(lines.size() == 6);
  CHECK(json::parse(lines[5])["input"] == "test/light/2.png");
  CHECK(json::parse(lines[5])["class"] == "light");
}

TEST_CASE("a folder gives the same answer on the disk, in shards and at a URI") {
  const Shell shell;
  const auto model = save_classifier("model", {"a", "b"}, nn::Activation::relu);
  save_classifier("gelu", {"a", "b"});
  const auto answer = [&](const std::string& weights, const std::string& text = "fine so poor") {
    return probability_of_first(
        shell.run({"predict", "-f", "bert_finetune", "--weights", weights, text}));
  };
  const double expected = answer("model");
  REQUIRE(expected != answer("gelu"));
  CHECK_REFUSED(nn::load_weights(*model, "gelu"), "hidden_act", "gelu", "relu");

  std::string long_text;
  for (int i = 0; i < 140; ++i) long_text += "so ";
  CHECK(answer("model", long_text + "fine") != answer("model", long_text + "poor"));

  fs::copy("model", "sharded");
  fs::remove("sharded/model.safetensors");
  std::map<std::string, StateDict> shards;
  json index;
  for (const auto& [name, value] : model->state_dict()) {
    const std::string file =
        name.starts_with("bert.enc") ? "model-1.safetensors" : "model-2.safetensors";
    shards[file][name] = value;
    index["weight_map"][name] = file;
  }
  for (const auto& [file, tensors] : shards) save_safetensors("sharded/" + file, tensors);
  shell.directory.write("sharded/model.safetensors.index.json", index.dump());
  CHECK(answer("sharded") == expected);
  CHECK(nn::load_weights(*model, "sharded").missing.empty());

  if (skips_for_want_of_curl()) return;
  const HttpServer server([&](const Request& request) {
    const std::string file = shell.directory / request.path.substr(1, request.path.find('?') - 1);
    return fs::is_regular_file(file) ? Reply{.body = read_file(file, 1 << 20)}
                                     : Reply{.status = 404};
  });
  for (const char* path : {"/model", "/model/model.safetensors", "/sharded/?token=x"})
    CHECK(answer(server.url + path) == expected);

  shell.directory.write("a.csv", texts_with_labels(20, {"a", "b"}));
  const Outcome trained = shell.run(
      {"train", "-f", "bert_finetune", "--datadir", "a.csv", "--run-dir", "run", "max_duration=1ba",
       "load_path=http://user:SECRET1@" + server.url.substr(7) + "/model?token=SECRET2"});
  result_of(trained);
  CHECK(trained.err.find("SECRET") == std::string::npos);
  for (const auto& entry : fs::recursive_directory_iterator("run"))
    CHECK((!entry.is_regular_file() ||
           read_file(entry.path(), 1 << 20).find("SECRET") == std::string::npos));
  CHECK(shell.run({"eval", "-f", "bert_finetune", "load_path=[http://user:SECRET@host"})
            .err.find("SECRET") == std::string::npos);
}

TEST_CASE("a run records its length of text, and weights saved into it are the truth") {
  const Shell shell;
  const auto model = save_classifier("model", {"a", "b"});
  shell.directory.write("a.csv", texts_with_labels(20, {"a", "b"}));
  result_of(shell.run({"train", "-f", "bert_finetune", "--datadir", "a.csv", "--run-dir", "run",
                       "load_path=model", "optimizers.adamw.lr=0.1", "max_duration=3ba"}));
  CHECK(json::parse(shell.directory.read("run/tokenizer_config.json"))["model_max_length"] == 128);

  const double original = probability_of_first(
      shell.run({"predict", "-f", "bert_finetune", "--weights", "model", "so"}));
  REQUIRE(probability_of_first(shell.run({"predict", "-f", "run", "so"})) != original);
  save_safetensors("run/model.safetensors", model->state_dict());
  CHECK(probability_of_first(shell.run({"predict", "-f", "run", "so"})) == original);
}

TEST_CASE("predict takes the rows of a table, and anything after two dashes as a text") {
  const Shell shell;
  save_classifier("model", {"a", "b"});
  const auto inputs_of = [&](const Strings& more) {
    Strings arguments{"predict", "-f", "bert_finetune", "--weights", "model"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    const Outcome outcome = shell.run(arguments);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    Strings inputs;
    for (const std::string& line : split(trimmed(outcome.out), '\n'))
      inputs.push_back(json::parse(line)["input"]);
    return inputs;
  };
  shell.directory.write("new.csv", "id;text\n1;fine\n2;\"so; poor\"\n");
  CHECK(inputs_of({"new.csv", "model"}) == Strings{"fine", "so; poor", "model"});
  shell.directory.write("sheet.txt", "Text\tLabel\r\nfine\ta\r\n");
  CHECK(inputs_of({"sheet.txt"}) == Strings{"fine"});
  CHECK(inputs_of({"seed=1", "fine", "--", "seed=3", "--top", "[MASK]"}) ==
        Strings{"fine", "seed=3", "--top", "[MASK]"});
  CHECK_MENTIONS(shell.run({"predict", "-f", "bert_finetune", "--weights", "model", "nwe.csv"}).err,
                 "no file nwe.csv");
  CHECK_MENTIONS(shell.run({"predict", "-f", "bert_finetune", "--weights", "model", "./model"}).err,
                 "is a folder");
}

TEST_CASE("loading nothing is an error, however lax; an encoder takes its part of a folder") {
  const Shell shell;
  const auto model = save_classifier("model", {"a", "b"});
  CHECK_REFUSED(nn::load_weights(*nn::linear({2, 2}), "model", {.strict = false}),
                "none of their tensors");
  CHECK_MENTIONS(
      shell.train({"load_path=model", "load_weights_only=true", "load_strict=false"}).err,
      "none of their tensors");

  nn::BertEncoder encoder(nn::read_bert_config("model"));
  nn::load_weights(encoder, "model");
  CHECK(relative_error(encoder.word_embeddings(),
                       model->state_dict()["bert.embeddings.word_embeddings.weight"]) == 0);
}

TEST_CASE("plain saving and loading keep the surgery") {
  const TempDir directory;
  const auto make = [] { return nn::resnet_cifar({.depth = 8}); };
  const Tensor x = float_pattern({2, 3, 8, 8}, 0);
  const nn::ModelPtr blurred = make();
  SUBCASE("that a trainer did") {
    Trainer({.model = blurred, .algorithms = {algorithms::blurpool()}}).close();
  }
  SUBCASE("that a function did") { algorithms::apply_blurpool(*blurred); }
  blurred->eval();
  nn::save_weights(*blurred, directory / "a.safetensors");

  const nn::ModelPtr plain = make();
  plain->eval();
  nn::load_weights(*plain, directory / "a.safetensors");
  CHECK(relative_error((*plain)(x), (*blurred)(x)) == 0);
  nn::save_weights(*plain, directory / "b.safetensors");
  CHECK(relative_error(Predictor({.model = make(), .load_path = directory / "b.safetensors"})(x),
                       (*blurred)(x)) < 1e-6);

  Trainer({.model = make(), .algorithms = {algorithms::squeeze_excite({.min_channels = 16})}})
      .save_weights(directory / "c.safetensors");
  CHECK_REFUSED(nn::load_weights(*make(), directory / "c.safetensors", {.strict = false}),
                "SqueezeExcite");
}

}  // namespace stretto::testing
