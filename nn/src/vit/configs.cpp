// Vision transformers, as timm and transformers describe them.

#include <regex>

#include "nn/config_file.h"
#include "stretto/nn/models.h"

namespace stretto::nn {
namespace {

VitOptions vit_of_timm(const Config& config) {
  static const std::regex pattern(
      R"((?:vit|deit)_(tiny|small|base|large)_patch(\d\d?)_(224|384|dinov2))");
  static const std::map<std::string, std::array<int64_t, 3>> sizes{{"tiny", {192, 12, 3}},
                                                                   {"small", {384, 12, 6}},
                                                                   {"base", {768, 12, 12}},
                                                                   {"large", {1024, 24, 16}}};
  const std::string name = timm_architecture(config);
  std::smatch parts;
  require<UsageError>(name.size() < 64 && std::regex_match(name, parts, pattern),
                      "the architecture {} is not supported; of timm's, Stretto has the plain ViTs "
                      "and DeiTs from tiny to large, and DINOv2 without registers",
                      in_quotes(name));
  require_values(config, {{"global_pool", "token"}});
  const Config given = timm_arguments(config, {"img_size", "patch_size", "embed_dim", "depth",
                                               "num_heads", "mlp_ratio", "init_values"});
  const bool is_dino = parts[3] == "dinov2";
  const auto [width, depth, heads] = sizes.at(parts[1]);
  const int64_t hidden_size = given.value("embed_dim", width);
  const Config scale = given.value("init_values", is_dino ? Config(1e-5) : Config());
  const Config size = given.value("img_size", Config(is_dino ? 518 : std::stoi(parts[3])));
  return {VitFamily::timm,
          config.value("num_classes", int64_t{1000}),
          given.value("in_chans", int64_t{3}),
          (size.is_array() ? size.at(0) : size).get<int64_t>(),
          given.value("patch_size", int64_t{std::stoi(parts[2])}),
          hidden_size,
          given.value("depth", depth),
          given.value("num_heads", heads),
          static_cast<int64_t>(static_cast<double>(hidden_size) * given.value("mlp_ratio", 4.0)),
          1e-6,
          scale.is_null() ? std::nullopt : std::optional(scale.get<double>())};
}

VitOptions vit_of_transformers(const Config& config) {
  const std::string type = config.value("model_type", "");
  const bool is_dino = type.ends_with("dinov2");
  require<UsageError>(is_dino || type.ends_with("vit"), "the model_type {} is not a ViT's",
                      in_quotes(type));
  require_values(config, {{"hidden_act", "gelu"}, {"qkv_bias", true}, {"use_swiglu_ffn", false}});
  const Config listed = config.value("architectures", Config());
  const std::string kind = listed.empty() ? "Model" : listed.at(0).get<std::string>();
  const bool classifies = kind.ends_with("ForImageClassification");
  require<UsageError>(classifies || kind.ends_with("Model"), "the architecture {} is not supported",
                      in_quotes(kind));
  VitOptions options;
  if (is_dino) options = {.patch_size = 14, .layer_norm_eps = 1e-6, .layerscale_value = 1};
  set_from(config, options.describe());
  options.family = is_dino ? VitFamily::dinov2 : VitFamily::vit;
  options.in_channels = config.value("num_channels", int64_t{3});
  options.num_classes = !classifies                   ? 0
                        : config.contains("id2label") ? std::ssize(config["id2label"])
                                                      : 2;
  if (is_dino)
    options.intermediate_size = static_cast<int64_t>(static_cast<double>(options.hidden_size) *
                                                     config.value("mlp_ratio", 4.0));
  return options;
}

}  // namespace

std::vector<std::string> enum_names(VitFamily /*any*/) { return {"vit", "dinov2", "timm"}; }

std::vector<Option> VitOptions::describe() {
  const auto up_to = [](double most) { return OptionRules{.range = Range::between(1, most)}; };
  return {{"family", family, "Whose names the parameters have"},
          {"num_classes",
           num_classes,
           "Outputs of the last layer; with 0, it gives embeddings",
           {Range::between(0, 1e6)}},
          {"in_channels", in_channels, "Channels of the images", up_to(1024)},
          {"image_size", image_size, "The side that the position embeddings are for", up_to(4096)},
          {"patch_size", patch_size, "Pixels on a side of a patch", up_to(256)},
          {"hidden_size", hidden_size, "Channels of each token", up_to(1 << 13)},
          {"num_hidden_layers", num_hidden_layers, "Blocks", up_to(256)},
          {"num_attention_heads", num_attention_heads, "Heads in each block", up_to(256)},
          {"intermediate_size", intermediate_size, "Channels inside an MLP", up_to(1 << 15)},
          {"layer_norm_eps", layer_norm_eps, "Added to each variance", {Range::at_least(0)}},
          {"layerscale_value", layerscale_value,
           "The first value of a factor for each branch's channels; by default there is none"}};
}

VitOptions read_vit_config(const std::filesystem::path& folder) {
  return read_config(folder / config_name, [](const Config& config) {
    return config.contains("architecture") ? vit_of_timm(config) : vit_of_transformers(config);
  });
}

}  // namespace stretto::nn
