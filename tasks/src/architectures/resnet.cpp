#include "architectures/image_folders.h"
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
    return name &&
           write_timm_config(folder, {*name, resnet.num_classes, resnet.in_channels, "fc"}, model);
  }

 protected:
  NamedDepth<ResNetName::resnet50, nn::ResNetOptions> named_;
};

/// It starts from a ResNet's folder, and writes its own.
class UNetArchitecture : public ResNetArchitecture {
 public:
  UNetArchitecture() { named_ = {ResNetName::resnet18, {.num_classes = 2}}; }

  std::vector<Option> describe() override {
    std::vector<Option> all = named_.describe();
    std::erase_if(all, [](const Option& option) { return option.name() == "loss_name"; });
    all.emplace_back("decoder_channels", channels_, "Of its four blocks, from the coarsest",
                     OptionRules{Range::between(1, 4096)});
    return all;
  }

  nn::ModelPtr make(const Context& /*context*/) const override {
    return nn::unet({named_.resolved(), channels_});
  }
  std::string model_type() const override { return "unet"; }

  // NOLINTBEGIN(bugprone-parent-virtual-call): its own folders have the usual layout.
  bool recognizes(const std::filesystem::path& folder) const override {
    return Architecture::recognizes(folder);
  }

  ModelConfig read_config(const std::filesystem::path& folder) override {
    if (recognizes(folder)) return Architecture::read_config(folder);
    return {.options = ResNetArchitecture::read_config(folder).options};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    Architecture::write_config(folder, model);
    return false;
  }
  // NOLINTEND(bugprone-parent-virtual-call)

 private:
  std::vector<int64_t> channels_ = nn::UNetOptions().decoder_channels;
};

}  // namespace

void add_resnets(Registry& registry) {
  registry.models.add<ResNetArchitecture>({.name = "resnet",
                                           .summary = "torchvision's ResNets for ImageNet",
                                           .aliases = {"composer_resnet"},
                                           .family = "resnet"});
  registry.models.add<UNetArchitecture>({.name = "unet",
                                         .summary = "A U-Net on any of those, for segmentation",
                                         .family = "resnet",
                                         .tasks = {"segmentation"}});
  registry.models.add<NamedDepth<CifarResNetName::resnet_56, nn::ResNetCifarOptions>>(
      {"resnet_cifar",
       "The ResNets for small images",
       {"resnet56_cifar10", "composer_resnet_cifar"}},
      [](const auto& named) { return nn::resnet_cifar(named.resolved()); });
}

}  // namespace stretto::tasks
