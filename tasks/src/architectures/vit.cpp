#include "architectures/image_folders.h"
#include "builtin.h"
#include "stretto/nn/models.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

/// It writes the kind of folder that it was read from.
class VitArchitecture : public Architecture {
 public:
  std::vector<Option> describe() override { return options_.describe(); }
  nn::ModelPtr make(const Context& /*context*/) const override { return nn::vit(options_); }

  bool recognizes(const std::filesystem::path& folder) const override {
    const auto starts = [&](const char* key, const std::string& start) {
      const std::string name = join(config_value(folder, key)) + " ";
      return name.starts_with(start) || name.starts_with(nn::changed_layers_prefix + start);
    };
    return starts("architecture", "vit_") || starts("architecture", "deit_") ||
           starts("model_type", "vit ") || starts("model_type", "dinov2 ");
  }

  ModelConfig read_config(const std::filesystem::path& folder) override {
    nn::VitOptions saved = nn::read_vit_config(folder);
    ModelConfig config{values_of(saved.describe()), {}, saved.num_classes};
    config.head_options.insert(config.options.extract("num_classes"));
    config.takes_grayscale = saved.in_channels == 1;
    return config;
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    if (!model.images) return false;
    const bool is_written = options_.family == nn::VitFamily::timm
                                ? write_for_timm(folder, model)
                                : write_for_transformers(folder, model, *model.images);
    // Only DINOv2 resizes its positions there.
    return is_written &&
           (options_.family == nn::VitFamily::dinov2 || model.images->size == options_.image_size);
  }

 private:
  double mlp_ratio() const {
    return static_cast<double>(options_.intermediate_size) /
           static_cast<double>(options_.hidden_size);
  }

  bool write_for_timm(const std::filesystem::path& folder, const TrainedModel& model) const {
    const int64_t width = options_.hidden_size;
    const char* size = width <= 192   ? "tiny"
                       : width <= 384 ? "small"
                       : width <= 768 ? "base"
                                      : "large";
    TimmModel timm{fmt::format("vit_{}_patch16_224", size),
                   options_.num_classes,
                   options_.in_channels,
                   "head",
                   {{"img_size", options_.image_size},
                    {"patch_size", options_.patch_size},
                    {"embed_dim", width},
                    {"depth", options_.num_hidden_layers},
                    {"num_heads", options_.num_attention_heads},
                    {"mlp_ratio", mlp_ratio()}}};
    if (options_.layerscale_value) timm.arguments["init_values"] = *options_.layerscale_value;
    return options_.layer_norm_eps == 1e-6 && write_timm_config(folder, timm, model);
  }

  bool write_for_transformers(const std::filesystem::path& folder, const TrainedModel& model,
                              const ImagePreprocessing& images) {
    const bool is_dino = options_.family == nn::VitFamily::dinov2;
    if (is_dino != options_.layerscale_value.has_value()) return false;
    nn::Config config = nn::config_of_options(describe());
    for (const char* key : {"family", "num_classes", "in_channels"}) config.erase(key);
    config["model_type"] = fmt::format("{}{}", model.has_surgery ? nn::changed_layers_prefix : "",
                                       is_dino ? "dinov2" : "vit");
    config["architectures"] = {
        fmt::format("{}{}", is_dino ? "Dinov2" : "ViT",
                    options_.num_classes > 0 ? "ForImageClassification" : "Model")};
    config["num_channels"] = options_.in_channels;
    if (is_dino) {
      const bool is_whole = options_.intermediate_size % options_.hidden_size == 0;
      config["mlp_ratio"] = is_whole ? nn::Config(options_.intermediate_size / options_.hidden_size)
                                     : nn::Config(mlp_ratio());
    }
    std::vector<std::string> names = model.class_names;
    while (std::ssize(names) < options_.num_classes)
      names.push_back(fmt::format("LABEL_{}", names.size()));
    nn::add_class_names(config, names);
    write_preprocessor_config(folder, images);
    nn::write_config(folder, config);
    return !model.has_surgery;
  }

  nn::VitOptions options_;
};

}  // namespace

void add_vits(Registry& registry) {
  registry.models.add<VitArchitecture>(
      {"vit", "The vision transformers ViT and DINOv2, of transformers or timm", {"dinov2"}});
}

}  // namespace stretto::tasks
