#include "builtin.h"
#include "nn/config_file.h"
#include "nn/folder_files.h"
#include "stretto/nn/models.h"

namespace stretto::tasks {
namespace {

enum class ResNetName : uint8_t { resnet18, resnet34, resnet50, resnet101, resnet152 };
enum class CifarResNetName : uint8_t {
  resnet_9,
  resnet_20,
  resnet_32,
  resnet_44,
  resnet_56,
  resnet_110
};

std::vector<std::string> enum_names(ResNetName /*any*/) {
  return {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"};
}
std::vector<std::string> enum_names(CifarResNetName /*any*/) {
  return {"resnet_9", "resnet_20", "resnet_32", "resnet_44", "resnet_56", "resnet_110"};
}

/// Recipes give a depth as the number at the end of a name.
template <auto DefaultName, class Options>
struct NamedDepth {
  decltype(DefaultName) model_name = DefaultName;
  Options options{};

  std::vector<Option> describe() {
    std::vector<Option> list = options.describe();
    list.insert(list.begin(), Option("model_name", model_name, "Which depth"));
    return list;
  }

  Options resolved() const {
    const std::string name = enum_names(model_name).at(static_cast<size_t>(model_name));
    Options result = options;
    result.depth = std::stoll(name.substr(name.find_first_of("123456789")));
    return result;
  }
};

nn::Config timm_preprocessing(const nn::ResNetOptions& resnet, const ImagePreprocessing& images) {
  const auto by_channel = [&](const std::vector<double>& values) {
    return values.size() == 1 ? std::vector(resnet.in_channels, values[0]) : values;
  };
  return {{"input_size", {resnet.in_channels, images.size, images.size}},
          {"crop_pct", images.crop_pct},
          {"crop_mode", images.squash ? "squash" : "center"},
          {"interpolation", images.interpolation},
          {"mean", by_channel(images.mean)},
          {"std", by_channel(images.std)},
          {"num_classes", resnet.num_classes},
          {"classifier", "fc"}};
}

/// Reads the folders of timm and transformers, and writes timm's.
class ResNetArchitecture : public Architecture {
 public:
  std::vector<Option> describe() override { return named_.describe(); }
  nn::ModelPtr make(const Context& /*context*/) const override {
    return nn::resnet(named_.resolved());
  }

  bool recognizes(const std::filesystem::path& folder) const override {
    const std::string name = join(config_value(folder, "architecture"));
    return name.find("resne") != std::string::npos ||
           join(config_value(folder, "model_type")) == "resnet";
  }

  ModelConfig read_config(const std::filesystem::path& folder) override {
    const nn::ResNetOptions resnet = nn::read_resnet_config(folder);
    return {.options = {{"model_name", {fmt::format("resnet{}", resnet.depth)}},
                        {"groups", {fmt::to_string(resnet.groups)}},
                        {"width_per_group", {fmt::to_string(resnet.width_per_group)}},
                        {"in_channels", {fmt::to_string(resnet.in_channels)}}},
            .head_options = {{"num_classes", {fmt::to_string(resnet.num_classes)}}},
            .num_outputs = resnet.num_classes,
            .takes_grayscale = resnet.in_channels == 1};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    const nn::ResNetOptions resnet = named_.resolved();
    const std::optional<std::string> name = nn::timm_name(resnet);
    if (!name || !model.images) return false;
    nn::Config config{
        {"architecture", (model.has_surgery ? nn::changed_layers_prefix : "") + *name},
        {"num_classes", resnet.num_classes},
        {"pretrained_cfg", timm_preprocessing(resnet, *model.images)}};
    if (resnet.in_channels != 3) config["model_args"]["in_chans"] = resnet.in_channels;
    if (std::ssize(model.class_names) == resnet.num_classes)
      config["label_names"] = model.class_names;
    nn::write_config(folder, config);
    return !model.has_surgery;
  }

 private:
  NamedDepth<ResNetName::resnet50, nn::ResNetOptions> named_;
};

}  // namespace

void add_resnets(Registry& registry) {
  registry.models.add<ResNetArchitecture>(
      {"resnet", "torchvision's ResNets for ImageNet", {"composer_resnet"}});
  registry.models.add<NamedDepth<CifarResNetName::resnet_56, nn::ResNetCifarOptions>>(
      {"resnet_cifar",
       "The ResNets for small images",
       {"resnet56_cifar10", "composer_resnet_cifar"}},
      [](const auto& named) { return nn::resnet_cifar(named.resolved()); });
}

}  // namespace stretto::tasks
