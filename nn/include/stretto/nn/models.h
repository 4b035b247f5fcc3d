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

struct UNetOptions {
  ResNetOptions encoder{.depth = 18, .num_classes = 2};  ///< Its `num_classes` is the U-Net's.
  std::vector<int64_t> decoder_channels{128, 64, 64, 32};
};

/// Gives logits [N, num_classes, H, W] for images of any size. It takes the weights of any ResNet
/// classifier for its encoder, and its decoder then starts afresh.
ModelPtr unet(const UNetOptions& options = {});

enum class EfficientNetName : uint8_t {
  efficientnet_b0,
  efficientnet_b1,
  efficientnet_b2,
  efficientnet_b3,
  efficientnet_b4,
  mobilenetv3_small_100,
  mobilenetv3_large_100
};
std::vector<std::string> enum_names(EfficientNetName);

struct EfficientNetOptions {
  EfficientNetName model_name = EfficientNetName::efficientnet_b0;
  int64_t num_classes = 1000;
  int64_t in_channels = 3;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;

  std::vector<Option> describe();
};

/// timm's EfficientNets and MobileNetV3s.
ModelPtr efficientnet(const EfficientNetOptions& options = {});
EfficientNetOptions read_efficientnet_config(const std::filesystem::path& folder);

/// Whose vision transformer it is. DINOv2's classifier reads the mean of the patches too.
enum class VitFamily : uint8_t { vit, dinov2, timm };
std::vector<std::string> enum_names(VitFamily);

/// By default ViT-Base.
struct VitOptions {
  VitFamily family = VitFamily::vit;
  int64_t num_classes = 1000;  ///< With 0 it has no head, and gives the class token.
  int64_t in_channels = 3;
  int64_t image_size = 224;
  int64_t patch_size = 16;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  double layer_norm_eps = 1e-12;
  std::optional<double> layerscale_value{};

  std::vector<Option> describe();
};

/// It takes images of any size, and weights for any, by resizing its position embeddings.
ModelPtr vit(const VitOptions& options = {});
/// From a folder of `transformers` or timm.
VitOptions read_vit_config(const std::filesystem::path& folder);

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
