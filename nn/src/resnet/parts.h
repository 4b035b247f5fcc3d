#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace stretto::nn {

/// For each depth, the blocks in each stage.
const std::map<int64_t, std::array<int, 4>>& resnet_stages();

/// Of a tensor of transformers' ResNet. Any other name stays as it is.
std::string torchvision_name(const std::string& name);

}  // namespace stretto::nn
