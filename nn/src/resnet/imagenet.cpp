#include <array>
#include <cmath>
#include <map>

#include "core/check.h"
#include "image_classifier.h"
#include "resnet/parts.h"
#include "stretto/nn/residual.h"

namespace stretto::nn {
namespace {

constexpr int64_t stem_width = 64;

class ResNet : public Pipeline {
 public:
  explicit ResNet(const Named<ModulePtr>& layers) : Pipeline(layers) { allow_capture(); }

  StateDict adapt_weights(StateDict weights) const override {
    StateDict adapted;
    for (auto& [name, value] : weights) adapted.emplace(torchvision_name(name), std::move(value));
    return adapted;
  }

  void check_config(const std::filesystem::path& folder) const override {
    read_resnet_config(folder);
  }
};

}  // namespace

const std::map<int64_t, std::array<int, 4>>& resnet_stages() {
  static const std::map<int64_t, std::array<int, 4>> stages{{18, {2, 2, 2, 2}},
                                                            {34, {3, 4, 6, 3}},
                                                            {50, {3, 4, 6, 3}},
                                                            {101, {3, 4, 23, 3}},
                                                            {152, {3, 8, 36, 3}}};
  return stages;
}

std::vector<Option> ResNetOptions::describe() {
  std::vector<Option> options = describe_classifier(*this);
  options.emplace_back("groups", groups, "Of each bottleneck's 3x3 convolution, as in ResNeXt",
                       OptionRules{Range::between(1, 64)});
  options.emplace_back("width_per_group", width_per_group,
                       "The channels of each group in the first stage",
                       OptionRules{Range::between(1, 256)});
  return options;
}

Named<ModulePtr> resnet_encoder(const ResNetOptions& options) {
  checked("resnet", options);
  require<UsageError>(resnet_stages().contains(options.depth),
                      "resnet: depth must be 18, 34, 50, 101 or 152, not {}", options.depth);
  const bool has_bottlenecks = options.depth >= 50;
  require<UsageError>(
      has_bottlenecks || (options.groups == 1 && options.width_per_group == stem_width),
      "resnet: groups and width_per_group need a depth of 50 or more");
  Named<ModulePtr> layers{{"conv1", padded_conv(options.in_channels, stem_width, 7, 2)},
                          {"bn1", batch_norm({.num_features = stem_width})},
                          {"relu", relu()},
                          {"maxpool", max_pool2d({.kernel_size = 3, .stride = 2, .padding = 1})}};
  int64_t channels = stem_width;
  for (int stage = 0; stage < 4; ++stage) {
    const auto blocks = sequential({});
    const int64_t outputs = resnet_channels(options, stage);
    const int64_t width = options.groups * options.width_per_group << stage;
    for (int i = 0; i < resnet_stages().at(options.depth)[stage]; ++i) {
      const int64_t stride = stage > 0 && i == 0 ? 2 : 1;
      if (has_bottlenecks) {
        blocks->append(std::make_shared<Bottleneck>(
            BottleneckOptions{channels, width, outputs, stride, options.groups}));
      } else {
        blocks->append(std::make_shared<BasicBlock>(
            BasicBlockOptions{channels, outputs, stride, "downsample"}));
      }
      channels = outputs;
    }
    layers.emplace_back(fmt::format("layer{}", stage + 1), blocks);
  }
  initialize_convolutions(Pipeline(layers));
  return layers;
}

int64_t resnet_channels(const ResNetOptions& options, int stage) {
  return (options.depth >= 50 ? 4 : 1) * stem_width << stage;
}

ModelPtr resnet(const ResNetOptions& options) {
  Named<ModulePtr> layers = resnet_encoder(options);
  layers.emplace_back("avgpool", adaptive_avg_pool2d(1));
  layers.emplace_back("flatten", flatten());
  layers.emplace_back("fc", linear({.in_features = resnet_channels(options, 3),
                                    .out_features = options.num_classes}));
  return make_classifier<ResNet>(layers, options);
}

}  // namespace stretto::nn
