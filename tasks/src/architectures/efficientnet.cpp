#include "architectures/image_folders.h"
#include "builtin.h"
#include "stretto/nn/models.h"

namespace stretto::tasks {
namespace {

class EfficientNetArchitecture : public Architecture {
 public:
  std::vector<Option> describe() override { return options_.describe(); }
  nn::ModelPtr make(const Context& /*context*/) const override {
    return nn::efficientnet(options_);
  }

  bool recognizes(const std::filesystem::path& folder) const override {
    const std::string name = join(config_value(folder, "architecture"));
    return name.find("efficientnet") != std::string::npos ||
           name.find("mobilenet") != std::string::npos;
  }

  ModelConfig read_config(const std::filesystem::path& folder) override {
    const nn::EfficientNetOptions saved = nn::read_efficientnet_config(folder);
    return {.options = {{"model_name", {name_of(saved)}},
                        {"in_channels", {fmt::to_string(saved.in_channels)}}},
            .head_options = {{"num_classes", {fmt::to_string(saved.num_classes)}}},
            .num_outputs = saved.num_classes,
            .takes_grayscale = saved.in_channels == 1};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    return write_timm_config(
        folder, {name_of(options_), options_.num_classes, options_.in_channels, "classifier"},
        model);
  }

 private:
  static std::string name_of(const nn::EfficientNetOptions& options) {
    return enum_names(options.model_name).at(static_cast<size_t>(options.model_name));
  }

  nn::EfficientNetOptions options_;
};

}  // namespace

void add_efficientnets(Registry& registry) {
  registry.models.add<EfficientNetArchitecture>(
      {"efficientnet", "timm's EfficientNets and MobileNetV3s", {"mobilenetv3"}});
}

}  // namespace stretto::tasks
