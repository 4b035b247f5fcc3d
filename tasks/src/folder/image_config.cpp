#include <array>

#include "nn/config_file.h"
#include "tasks/preprocessing.h"

// The preprocessing of images, as timm and transformers describe it.
namespace stretto::tasks {
namespace {

ImagePreprocessing from_timm(const nn::Config& config) {
  const ImagePreprocessing defaults;
  const auto size = config.value("input_size", std::array<int64_t, 3>{3, 224, 224});
  require<UsageError>(size[1] == size[2], "input_size is {} by {}, and only a square is supported",
                      size[1], size[2]);
  const std::string mode = config.value("crop_mode", "center");
  require<UsageError>(mode == "center" || mode == "squash", "the crop_mode {} is not supported",
                      in_quotes(mode));
  return {size[1],
          config.value("crop_pct", defaults.crop_pct),
          mode == "squash",
          config.value("interpolation", defaults.interpolation),
          config.value("mean", defaults.mean),
          config.value("std", defaults.std)};
}

ImagePreprocessing from_transformers(const nn::Config& config) {
  const std::string type =
      config.value("image_processor_type", config.value("feature_extractor_type", "ConvNext"));
  require<UsageError>(type.starts_with("ConvNext"), "the image processor {} is not supported",
                      in_quotes(type));
  nn::require_values(config,
                     {{"do_resize", true}, {"do_rescale", true}, {"rescale_factor", 1 / 255.0}});

  const nn::Config size = config.value("size", nn::Config(384));
  const auto side = (size.is_object() ? size.at("shortest_edge") : size).get<int64_t>();
  const bool squashes = side >= 384;  // As ConvNextImageProcessor has it.
  const nn::Config crop_pct = config.value("crop_pct", nn::Config());
  const std::array filters{"nearest", "lanczos", "bilinear",
                           "bicubic", "box",     "hamming"};  // PIL's.
  const auto filter = config.value("resample", size_t{3});
  require<UsageError>(filter < filters.size(), "resample is {}, which is no filter", filter);
  const bool normalizes = config.value("do_normalize", true);
  const auto by_channel = [&](const char* key, double plain) {
    const nn::Config given = normalizes ? config.value(key, nn::Config(0.5)) : nn::Config(plain);
    return given.is_array() ? given.get<std::vector<double>>() : std::vector{given.get<double>()};
  };
  return {side,
          squashes             ? 1
          : crop_pct.is_null() ? 0.875
                               : crop_pct.get<double>(),
          squashes,
          filters.at(filter),
          by_channel("image_mean", 0),
          by_channel("image_std", 1)};
}

}  // namespace

std::optional<ImagePreprocessing> read_image_preprocessing(const std::filesystem::path& folder) {
  std::optional<ImagePreprocessing> found;
  if (nn::is_file(folder / nn::config_name)) {
    found = nn::read_config(folder / nn::config_name, [](const nn::Config& config) {
      // Older folders have its keys at the top level.
      if (!config.contains("architecture")) return std::optional<ImagePreprocessing>();
      const nn::Config own = config.value("pretrained_cfg", config);
      return own.contains("input_size") || own.contains("mean") ? std::optional(from_timm(own))
                                                                : std::nullopt;
    });
  }
  if (const std::filesystem::path file = folder / "preprocessor_config.json";
      !found && nn::is_file(file))
    found = nn::read_config(file, from_transformers);
  require<UsageError>(!found || (found->crop_pct >= 0.01 && found->crop_pct <= 1),
                      "{}: crop_pct must be from 0.01 to 1", folder.string());
  return found;
}

}  // namespace stretto::tasks
