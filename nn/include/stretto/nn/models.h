#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/model.h"

#pragma GCC visibility push(default)

// Layers and parameter names are those of the models that these follow.
namespace stretto::nn {

struct ResNetOptions {
  int64_t depth = 50;  ///< 18, 34, 50, 101 or 152.
  int64_t num_classes = 1000;
  int64_t in_channels = 3;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;
  int64_t groups = 1;
  int64_t width_per_group = 64;

  /// All but the depth, which recipes give as a model's name.
  std::vector<Option> describe();
};

/// torchvision's ResNets for ImageNet. Its weights, and timm's, load unchanged.
ModelPtr resnet(const ResNetOptions& options = {});

/// From the config.json of a folder that timm or transformers has saved. Another architecture is a
/// UsageError.
ResNetOptions read_resnet_config(const std::filesystem::path& folder);
/// Such as "wide_resnet50_2", if timm has this network.
std::optional<std::string> timm_name(const ResNetOptions& options);

struct ResNetCifarOptions {
  int64_t depth = 56;  ///< 9, or 6n + 2: 20, 32, 44, 56, 110.
  int64_t num_classes = 10;
  int64_t in_channels = 3;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;

  /// All but the depth, which recipes give as a model's name.
  std::vector<Option> describe();
};

/// Composer's ResNets for small images.
ModelPtr resnet_cifar(const ResNetCifarOptions& options = {});

struct MnistClassifierOptions {
  int64_t num_classes = 10;
  int64_t in_channels = 1;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;

  std::vector<Option> describe();
};

ModelPtr mnist_classifier(const MnistClassifierOptions& options = {});

struct AirbenchOptions {
  int64_t num_classes = 10;
  int64_t in_channels = 3;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;
  std::vector<int64_t> widths{64, 256, 256};

  std::vector<Option> describe();
};

/// The network of Keller Jordan's CIFAR-10 record (arXiv:2404.00498). It starts with a
/// WhiteningStem, which must be fitted to the data.
ModelPtr airbench(const AirbenchOptions& options = {});

}  // namespace stretto::nn

#pragma GCC visibility pop
