#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/model.h"

// Layers and parameter names are those of Composer's models.
namespace stretto::nn {

struct ResNetCifarOptions {
  int64_t depth = 56;  ///< 9, or 6n + 2: 20, 32, 44, 56, 110.
  int64_t num_classes = 10;
  int64_t in_channels = 3;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;

  /// All but the depth, which recipes give as a model's name.
  std::vector<Option> describe();
};

ModelPtr resnet_cifar(const ResNetCifarOptions& options = {});

struct MnistClassifierOptions {
  int64_t num_classes = 10;
  int64_t in_channels = 1;
  std::vector<Initializer> initializers{};
  ClassifierLoss loss_name = ClassifierLoss::soft_cross_entropy;

  std::vector<Option> describe();
};

ModelPtr mnist_classifier(const MnistClassifierOptions& options = {});

}  // namespace stretto::nn
