#include <algorithm>
#include <random>

#include "gpu/gpu.h"
#include "stretto/cli/command_line.h"
#include "stretto/recipes/recipe.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/language.h"
#include "testing/photos.h"

namespace stretto::testing {
namespace {

/// Whitening and batch norm would enlarge the rounding errors of images with almost no variance.
void write_noise_as_cifar10(const TempDir& data) {
  std::mt19937 draws(1);  // NOLINT(*-msc51-cpp, *-msc32-c)
  for (const char* name : {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4",
                           "data_batch_5", "test_batch"}) {
    std::string record(3073, '\0');
    std::generate(record.begin() + 1, record.end(), [&] { return static_cast<char>(draws()); });
    data.write(fmt::format("cifar-10-batches-bin/{}.bin", name), record);
  }
}

void use_pets(recipes::Recipe& recipe, const std::string& dataset, const std::string& folder) {
  for (const char* key : {"train_dataset", "val_dataset"}) {
    recipe.set(fmt::format("{}.{}.datadir", key, dataset), folder);
    if (is_emulated()) recipe.set(fmt::format("{}.{}.crop_size", key, dataset), 12);
  }
  // The emulator would take minutes over millions of parameters.
  if (is_emulated()) recipe.set_yaml("model", "{resnet_cifar: {model_name: resnet_20}}");
}

void use_small_bert(recipes::Recipe& recipe, bool classifies, const TempDir& data) {
  const char* dataset = classifies ? "labelled_text" : "masked_text";
  for (const char* key : {"train_dataset", "val_dataset"}) {
    recipe.set(fmt::format("{}.{}.datadir", key, dataset), data / "reviews.csv");
  }
  recipe.set("tokenizer.vocab_size", 40);
  recipe.set_yaml("model", fmt::format("{{{}: {{hidden_size: 16, num_hidden_layers: 1, "
                                       "num_attention_heads: 2, intermediate_size: 16}}}}",
                                       classifies ? "bert_classification" : "bert_mlm"));
}

void use_small_gpt(recipes::Recipe& recipe, const TempDir& data) {
  for (const char* key : {"train_dataset", "val_dataset"})
    recipe.set_yaml(
        key, fmt::format("{{packed_text: {{datadir: '{}', max_seq_len: 8, val_fraction: 0.1}}}}",
                         data / "book.txt"));
  recipe.set_yaml("tokenizer", "{type: bpe, vocab_size: 260}");
  recipe.set_yaml("model",
                  "{gpt2: {vocab_size: 260, n_positions: 8, n_embd: 8, n_layer: 1, n_head: 2, "
                  "resid_pdrop: 0, embd_pdrop: 0, attn_pdrop: 0}}");
  recipe.set_yaml("callbacks", "[]");  // The emulator would take hours to show its peak.
}

}  // namespace

TEST_CASE("every bundled recipe trains and evaluates on the GPU") {
  const TempDir data;
  write_noise_as_cifar10(data);
  write_mnist(data, 4);
  write_photos(data, "pets", 1);
  data.write("reviews.csv", labelled_reviews(20));
  data.write("book.txt", predictable_text(50));
  const Variable cache_home("XDG_CACHE_HOME", data / "cache");
  for (const std::string& name : recipes::bundled_recipes()) {
    INFO(name);
    const auto run = [&](const std::string& device) {
      recipes::Recipe recipe = recipes::Recipe::load(
          name,
          {.overrides = {"device=" + device, "precision=fp32", "max_duration=1ba",
                         "train_batch_size=2", "eval_batch_size=1", "eval_subset_num_batches=1",
                         "loggers=[]", "load_path=null", "load_weights_only=false"},
           .datadir = data.path()});
      if (name == "finetune" || name.starts_with("resnet50"))
        use_pets(recipe, name == "finetune" ? "image_folder" : "imagenet", data / "pets");
      if (name.starts_with("bert")) use_small_bert(recipe, name == "bert_finetune", data);
      if (name.starts_with("gpt")) use_small_gpt(recipe, data);
      if (is_emulated() && name == "cifar10_fast")
        recipe.set_yaml("model.airbench.widths", "[24, 8, 8]");
      Trainer trainer(recipe.for_training());
      trainer.fit();
      CHECK(trainer.state().loss.device().is_cpu() == (device == "cpu"));
      CHECK(trainer.state().eval_metrics.contains("eval"));
      return trainer.state().loss.item();
    };
    CHECK(run("gpu") == doctest::Approx(run("cpu")).epsilon(1e-4));
  }
}

TEST_CASE("a recipe takes the GPU and amp unless it says otherwise") {
  CHECK_MENTIONS(recipes::Recipe::load("tutorial_baseline").to_yaml(), "device: gpu",
                 "precision: amp");
  CHECK_MENTIONS(
      recipes::Recipe::load("tutorial_baseline", {.overrides = {"device=cpu"}}).to_yaml(),
      "precision: fp32");
}

TEST_CASE("bench step runs eagerly and as a graph") {
  std::vector arguments{"stretto",      "bench",     "step",    "--model", "mnist_classifier",
                        "--batch-size", "2",         "--steps", "1",       "--precision",
                        "amp_fp16",     "--autotune"};
  CHECK(recipes::run_command_line(static_cast<int>(arguments.size()), arguments.data()) == 0);
  arguments.push_back("--capture-graphs");
  CHECK(recipes::run_command_line(static_cast<int>(arguments.size()), arguments.data()) == 0);
}

}  // namespace stretto::testing
