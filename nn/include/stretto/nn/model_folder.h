#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "stretto/nn/models.h"

#pragma GCC visibility push(default)

// Model folders, as transformers and timm save them. A key that would change a model's results,
// and that Stretto cannot follow, is a UsageError that names it.
namespace stretto::nn {

/// The first of these that a folder has holds its weights, unless it is only a run's second name
/// for the last.
inline constexpr std::array weights_file_names{"model.safetensors", "model.safetensors.index.json",
                                               "weights.safetensors"};

/// The safetensors files that a folder or an index of shards stands for; or else `path` itself.
std::vector<std::filesystem::path> weights_files(const std::filesystem::path& path);

/// Whether it has a config.json that names an architecture.
bool describes_model(const std::filesystem::path& folder);

/// By output, from config.json. It is empty if that has none, or only LABEL_0, LABEL_1 and so on.
std::vector<std::string> read_class_names(const std::filesystem::path& folder);

/// Whether config.json is that of one of timm's ImageNet-1k models, which name no classes.
bool is_imagenet_model(const std::filesystem::path& folder);

/// The shorter side is resized to `size / crop_pct`, and the middle `size` pixels are cut out.
struct ImagePreprocessing {
  int64_t size = 224;
  double crop_pct = 0.875;
  bool squash = false;  ///< Both sides are resized.
  std::string interpolation = "bicubic";
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
};

/// From timm's `pretrained_cfg`, or from preprocessor_config.json, if the folder has either.
std::optional<ImagePreprocessing> read_image_preprocessing(const std::filesystem::path& folder);

/// From timm's config.json, or that of transformers.
ResNetOptions read_resnet_config(const std::filesystem::path& folder);

/// Writes timm's config.json. Returns false, and writes nothing, if timm has no such ResNet. If
/// `metadata` record surgery, the architecture is one that only Stretto knows.
bool save_resnet_config(const std::filesystem::path& folder, const ResNetOptions& options,
                        const ImagePreprocessing& preprocessing, const Metadata& metadata = {});

}  // namespace stretto::nn

#pragma GCC visibility pop
