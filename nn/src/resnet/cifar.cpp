#include "core/check.h"
#include "image_classifier.h"
#include "stretto/nn/residual.h"

namespace stretto::nn {
namespace {

constexpr int64_t deepest_resnet = 1202;

ModulePtr basic_block(int64_t inputs, int64_t outputs, int64_t stride = 1) {
  return std::make_shared<BasicBlock>(BasicBlockOptions{inputs, outputs, stride});
}

Named<ModulePtr> resnet_trunk(const ResNetCifarOptions& options) {
  Named<ModulePtr> layers{{"conv", padded_conv(options.in_channels, 16, 3)},
                          {"bn", batch_norm({.num_features = 16})},
                          {"relu", relu()}};
  const auto blocks = sequential({});
  int64_t channels = 16;
  for (const int64_t width : {16, 32, 64}) {
    for (int64_t i = 0; i < (options.depth - 2) / 6; ++i) {
      blocks->append(basic_block(channels, width, width == channels ? 1 : 2));
      channels = width;
    }
  }
  layers.emplace_back("blocks", blocks);
  return layers;
}

Named<ModulePtr> resnet9_trunk(const ResNetCifarOptions& options) {
  const auto body = sequential({});
  const auto append_conv = [&](int64_t inputs, int64_t outputs, bool pooled) {
    body->append(padded_conv(inputs, outputs, 3));
    body->append(batch_norm({.num_features = outputs, .momentum = 0.9}));
    body->append(relu());
    if (pooled) body->append(max_pool2d({.kernel_size = 2}));
  };
  append_conv(options.in_channels, 64, false);
  append_conv(64, 128, true);
  body->append(basic_block(128, 128));
  append_conv(128, 256, true);
  append_conv(256, 256, true);
  body->append(basic_block(256, 256));
  return {{"body", body}};
}

}  // namespace

std::vector<Option> ResNetCifarOptions::describe() { return describe_classifier(*this); }

ModelPtr resnet_cifar(const ResNetCifarOptions& options) {
  checked("resnet_cifar", options);
  const int64_t depth = options.depth;
  require<UsageError>(
      depth == 9 || (depth >= 8 && depth <= deepest_resnet && depth % 6 == 2),
      "resnet_cifar: depth must be 9, or 6n + 2 from 8 to {} (20, 32, 44, 56, 110), not {}",
      deepest_resnet, depth);
  Named<ModulePtr> layers = depth == 9 ? resnet9_trunk(options) : resnet_trunk(options);
  layers.emplace_back("pool", adaptive_avg_pool2d(1));
  layers.emplace_back("flatten", flatten());
  layers.emplace_back(
      "fc", linear({.in_features = depth == 9 ? 256 : 64, .out_features = options.num_classes}));
  return make_classifier(layers, options);
}

}  // namespace stretto::nn
