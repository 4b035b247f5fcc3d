#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "stretto/nn/models.h"

namespace stretto::nn {

/// For each depth, the blocks in each stage.
const std::map<int64_t, std::array<int, 4>>& resnet_stages();

/// Those before the pooling: four of the stem, and then the four stages.
Named<ModulePtr> resnet_encoder(const ResNetOptions& options);
/// Of a stage's output, from 0.
int64_t resnet_channels(const ResNetOptions& options, int stage);

/// Of a tensor of transformers' ResNet. Any other name stays as it is.
std::string torchvision_name(const std::string& name);

}  // namespace stretto::nn
