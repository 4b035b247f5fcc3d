#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/tasks/registry.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// Weights with all that is needed to use them: a folder as transformers or timm saves it, or a run
/// directory. Files are read when they are first needed. Any number of threads may use one.
///
/// A setting that would change the model's results, and that Stretto cannot follow, is a UsageError
/// that names it.
class ModelFolder {
 public:
  /// `path` is the folder or a file of weights in it, on the disk or at a URI; or a model's name on
  /// the Hugging Face hub.
  explicit ModelFolder(const std::string& path, Registry registry = builtin_registry());

  /// Its path without any secret, for messages.
  std::string name() const;
  /// A path that leads to the same weights later, from any directory: with the commit, for a name
  /// on the hub. It is empty for a URI with a secret.
  std::string lasting_path() const;
  /// Where the files that describe the weights are; empty if the weights lie alone. For a URI this
  /// is a temporary copy, which lasts as long as this object and its copies do.
  const std::filesystem::path& directory() const;
  /// The same, but for an adapter of PEFT's that has a tokenizer of its own. Its `directory` is its
  /// base model's.
  std::filesystem::path tokenizer_directory() const;
  /// The paths or URIs of the weights. There are several if they are in shards.
  std::vector<std::string> weight_files() const;
  /// What Stretto saved with the weights, such as their classes and surgery.
  nn::Metadata metadata() const;

  /// The architecture with its task. The weights are not loaded, nor their surgery applied; a
  /// Predictor or a Trainer does both.
  nn::ModelPtr make_model() const;
  /// By output; empty if nothing names them.
  std::vector<std::string> class_names() const;
  /// Null if the folder has none.
  data::TokenizerPtr tokenizer() const;
  /// From timm's `pretrained_cfg` or from preprocessor_config.json, if the folder has either.
  std::optional<ImagePreprocessing> image_preprocessing() const;

  /// One batch of image files or texts, prepared as the model expects. "[SEP]" divides a pair.
  Batch prepare(const std::vector<std::string>& inputs) const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace stretto::tasks

#pragma GCC visibility pop
