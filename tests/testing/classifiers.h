#pragma once

#include "core/check.h"
#include "core/text.h"
#include "data/images/encoders.h"
#include "stretto/stretto.h"
#include "testing/golden.h"
#include "testing/shell.h"

// Small folders of images, and the runs and models that classify them.
namespace stretto::testing {

/// `count` different images for each class, whose brightness gives the class away.
inline void write_classes(const TempDir& directory, const std::string& folder,
                          const std::map<std::string, int>& brightness, int count, int seed = 0) {
  for (const auto& [name, level] : brightness) {
    for (int i = 0; i < count; ++i) {
      const Tensor image =
          to(pattern({3, 12, 12}, 100 * seed + i, level, level + 40), DType::uint8);
      directory.write(fmt::format("{}/{}/{}.png", folder, name, i), data::png_file_of(image));
    }
  }
}

inline const std::map<std::string, int> shades{{"dark", 0}, {"grey", 100}, {"light", 200}};

/// A shell with "photos/train", "photos/val" and "photos.yaml", which trains on them in a moment.
class PhotoShell : public Shell {
 public:
  PhotoShell() {
    write_classes(directory, "photos/train", shades, 4);
    write_classes(directory, "photos/val", shades, 2, 1);
    directory.write("photos.yaml", R"(
model: {mnist_classifier: {in_channels: 3, num_classes: 3}}
train_dataset: {image_folder: {datadir: photos, index_cache: none}}
val_dataset: {image_folder: {datadir: photos}}
optimizers: {adamw: {lr: 0.01}}
max_duration: 1ep
train_batch_size: 6
seed: 1
progress_bar: false
)");
  }

  Outcome train_on_photos(const std::string& run, const Strings& more = {}) const {
    Strings arguments{"train", "-f", "photos.yaml", "--run-dir", run};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return this->run(arguments);
  }
};

/// The last line that a command printed, which must have succeeded.
inline json result_of(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return json::parse(split(trimmed(outcome.out), '\n').back());
}

/// The test's BERT as a classifier, in a folder as transformers saves it.
inline std::shared_ptr<nn::Bert> save_classifier(const fs::path& folder, const Strings& classes,
                                                 nn::Activation activation = nn::Activation::gelu) {
  const data::WordPiece tokenizer(
      {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "fine", "poor", "so", "seed", "=", "3"});
  const auto model = nn::bert_classification({.vocab_size = tokenizer.size(),
                                              .hidden_size = 8,
                                              .num_hidden_layers = 1,
                                              .num_attention_heads = 2,
                                              .intermediate_size = 8,
                                              .hidden_act = activation,
                                              .max_position_embeddings = 200,
                                              .num_labels = std::ssize(classes)});
  int64_t seed = 0;
  for (const auto& [name, value] : model->state_dict())
    copy_(value, float_pattern(value.shape(), ++seed));
  model->save_pretrained(folder, classes);
  tokenizer.save(folder);
  return model;
}

/// A CSV file of different texts in that vocabulary, whose labels take turns.
inline std::string texts_with_labels(int rows, const Strings& labels) {
  std::string table = "text,label\n";
  for (int row = 0; row < rows; ++row) {
    for (int bit = 0; bit < 7; ++bit) table += row / (1 << bit) % 2 == 0 ? "fine " : "poor ";
    table += fmt::format("so,{}\n", labels[row % labels.size()]);
  }
  return table;
}

}  // namespace stretto::testing
