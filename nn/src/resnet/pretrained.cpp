#include <regex>

#include "nn/config_file.h"
#include "nn/folder_files.h"
#include "resnet/parts.h"
#include "stretto/nn/models.h"

// ResNets as timm and transformers describe and name them.
namespace stretto::nn {
namespace {

struct TimmResNet {
  const char* name;
  int64_t depth;
  int64_t groups = 1;
  int64_t width_per_group = 64;
};

constexpr std::array<TimmResNet, 13> timm_resnets{{{"resnet18", 18},
                                                   {"resnet34", 34},
                                                   {"resnet50", 50},
                                                   {"resnet101", 101},
                                                   {"resnet152", 152},
                                                   {"wide_resnet50_2", 50, 1, 128},
                                                   {"wide_resnet101_2", 101, 1, 128},
                                                   {"resnext50_32x4d", 50, 32, 4},
                                                   {"resnext101_32x4d", 101, 32, 4},
                                                   {"resnext101_32x8d", 101, 32, 8},
                                                   {"resnext101_32x16d", 101, 32, 16},
                                                   {"resnext101_32x32d", 101, 32, 32},
                                                   {"resnext101_64x4d", 101, 64, 4}}};

ResNetOptions resnet_of_timm(const Config& config) {
  const std::string name = timm_architecture(config);
  const auto* found = std::ranges::find(timm_resnets, name, &TimmResNet::name);
  require<UsageError>(found != timm_resnets.end(),
                      "the architecture {} is not supported; of timm's, Stretto has resnet18 to "
                      "resnet152, wide_resnet and resnext",
                      in_quotes(name));
  require_values(config, {{"global_pool", "avg"}});
  const Config arguments = timm_arguments(config);
  return {.depth = found->depth,
          .num_classes = config.value("num_classes", int64_t{1000}),
          .in_channels = arguments.value("in_chans", int64_t{3}),
          .groups = found->groups,
          .width_per_group = found->width_per_group};
}

ResNetOptions resnet_of_transformers(const Config& config) {
  const std::string type = config.value("model_type", "");
  require<UsageError>(type == "resnet", "the model_type {} is not a ResNet's", in_quotes(type));
  const bool is_basic = config.value("layer_type", "bottleneck") == "basic";
  const int width = is_basic ? 64 : 256;
  require_values(config, {{"embedding_size", 64},
                          {"hidden_sizes", {width, 2 * width, 4 * width, 8 * width}},
                          {"hidden_act", "relu"},
                          {"downsample_in_first_stage", false},
                          {"downsample_in_bottleneck", false}});
  const auto lengths = config.value("depths", resnet_stages().at(50));
  for (const auto& [depth, stages] : resnet_stages()) {
    if (stages != lengths || (depth < 50) != is_basic) continue;
    return {.depth = depth,
            .num_classes = config.contains("id2label") ? std::ssize(config["id2label"]) : 2,
            .in_channels = config.value("num_channels", int64_t{3})};
  }
  fail<UsageError>("depths is {}, which is that of no ResNet from 18 to 152 layers",
                   Config(lengths).dump());
}

}  // namespace

std::string torchvision_name(const std::string& name) {
  static const std::regex stem(R"((?:resnet\.)?embedder\.embedder\.(conv|norm)[a-z]+(\.\w+))");
  static const std::regex block(
      R"((?:resnet\.)?encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d))\.(conv|norm)[a-z]+(\.\w+))");
  constexpr size_t longest = 100;  // Matching recurses for each letter.
  if (name == "classifier.1.weight" || name == "classifier.1.bias")
    return "fc" + name.substr(name.rfind('.'));
  std::smatch parts;
  if (name.size() > longest) return name;
  if (std::regex_match(name, parts, stem))
    return (parts[1] == "conv" ? "conv1" : "bn1") + parts[2].str();
  if (!std::regex_match(name, parts, block)) return name;
  const bool is_conv = parts[4] == "conv";
  const std::string layer =
      parts[3].matched ? fmt::format("{}{}", is_conv ? "conv" : "bn", std::stoi(parts[3]) + 1)
                       : fmt::format("downsample.{}", is_conv ? 0 : 1);
  return fmt::format("layer{}.{}.{}{}", std::stoi(parts[1]) + 1, parts[2].str(), layer,
                     parts[5].str());
}

ResNetOptions read_resnet_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, [](const Config& config) {
    return config.contains("architecture") ? resnet_of_timm(config)
                                           : resnet_of_transformers(config);
  });
}

std::optional<std::string> timm_name(const ResNetOptions& options) {
  for (const TimmResNet& known : timm_resnets) {
    if (known.depth == options.depth && known.groups == options.groups &&
        known.width_per_group == options.width_per_group)
      return known.name;
  }
  return std::nullopt;
}

}  // namespace stretto::nn
