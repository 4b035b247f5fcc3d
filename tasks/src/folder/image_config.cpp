#include <array>

#include "architectures/image_folders.h"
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

constexpr std::array pillow_filters{"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};

constexpr std::string_view transformers_prefix = "transformers_";

std::string plain_filter(const ImagePreprocessing& images) {
  return images.interpolation.substr(
      images.interpolation.starts_with(transformers_prefix) ? transformers_prefix.size() : 0);
}

/// The side of a square, or the shorter one. `is_square` is set if the key says which.
int64_t side_in(const nn::Config& config, const char* key, int64_t usual, bool& is_square) {
  const nn::Config size = config.value(key, nn::Config(usual));
  if (!size.is_object()) return size.get<int64_t>();
  is_square = size.value("shortest_edge", nn::Config()).is_null();
  require<UsageError>(is_square ? size.at("height") == size.at("width")
                                : size.value("longest_edge", nn::Config()).is_null(),
                      "{} is {}, and only a square or a shortest_edge is supported", key,
                      size.dump());
  return size.at(is_square ? "height" : "shortest_edge").get<int64_t>();
}

/// Its sizes, with the defaults of each kind of processor.
ImagePreprocessing geometry_of(const nn::Config& config, const std::string& type) {
  bool squashes = type.starts_with("ViT");
  if (type.starts_with("ConvNext")) {
    const int64_t side = side_in(config, "size", 384, squashes);
    const nn::Config crop_pct = config.value("crop_pct", nn::Config());
    return {side,
            side >= 384          ? 1
            : crop_pct.is_null() ? 0.875
                                 : crop_pct.get<double>(),
            side >= 384};
  }
  const int64_t resized = side_in(config, "size", 224, squashes);
  const nn::Config crops = config.value("do_center_crop", nn::Config());
  bool ignored = false;
  const bool is_cropped = crops.is_null() ? type.starts_with("Bit") : crops.get<bool>();
  const int64_t side = is_cropped ? side_in(config, "crop_size", 224, ignored) : resized;
  require<UsageError>((is_cropped || squashes) && side > 0 && side <= resized,
                      "size and crop_size must give every image one size, with no padding");
  return preprocessing_of({.resize_size = resized, .crop_size = side, .squash = squashes})
      .value_or(ImagePreprocessing());
}

ImagePreprocessing from_transformers(const nn::Config& config, const std::string& usual_type) {
  const std::string type =
      config.value("image_processor_type", config.value("feature_extractor_type", usual_type));
  require<UsageError>(type.starts_with("ConvNext") || type.starts_with("ViTImage") ||
                          type.starts_with("ViTFeature") || type.starts_with("Bit"),
                      "the image processor {} is not supported", in_quotes(type));
  nn::require_values(config,
                     {{"do_resize", true}, {"do_rescale", true}, {"rescale_factor", 1 / 255.0}});
  ImagePreprocessing images = geometry_of(config, type);
  const auto filter = config.value("resample", size_t{type.starts_with("ViT") ? 2U : 3U});
  require<UsageError>(filter < pillow_filters.size(), "resample is {}, which is no filter", filter);
  const bool normalizes = config.value("do_normalize", true);
  const auto by_channel = [&](const char* key, double plain) {
    require<UsageError>(!normalizes || config.contains(key) || !type.starts_with("Bit"),
                        "it has no {}", key);
    const nn::Config given = normalizes ? config.value(key, nn::Config(0.5)) : nn::Config(plain);
    return given.is_array() ? given.get<std::vector<double>>() : std::vector{given.get<double>()};
  };
  images.interpolation = fmt::format("{}{}", filter == 2 || filter == 3 ? transformers_prefix : "",
                                     pillow_filters.at(filter));
  images.mean = by_channel("image_mean", 0);
  images.std = by_channel("image_std", 1);
  return images;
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
      !found && nn::is_file(file)) {
    const std::string model = join(config_value(folder, "model_type"));
    const char* type = model == "vit"      ? "ViTImageProcessor"
                       : model == "dinov2" ? "BitImageProcessor"
                                           : "ConvNext";
    found = nn::read_config(
        file, [&](const nn::Config& config) { return from_transformers(config, type); });
  }
  require<UsageError>(!found || (found->crop_pct >= 0.01 && found->crop_pct <= 1),
                      "{}: crop_pct must be from 0.01 to 1", folder.string());
  return found;
}

bool write_timm_config(const std::filesystem::path& folder, const TimmModel& timm,
                       const TrainedModel& model) {
  if (!model.images) return false;
  const ImagePreprocessing& images = *model.images;
  const auto by_channel = [&](const std::vector<double>& values) {
    return values.size() == 1 ? std::vector(timm.in_channels, values[0]) : values;
  };
  nn::Config config{
      {"architecture", (model.has_surgery ? nn::changed_layers_prefix : "") + timm.architecture},
      {"num_classes", timm.num_classes},
      {"pretrained_cfg",
       {{"input_size", {timm.in_channels, images.size, images.size}},
        {"crop_pct", images.crop_pct},
        {"crop_mode", images.squash ? "squash" : "center"},
        {"interpolation", plain_filter(images)},
        {"mean", by_channel(images.mean)},
        {"std", by_channel(images.std)},
        {"num_classes", timm.num_classes},
        {"classifier", timm.classifier}}}};
  if (!timm.arguments.empty()) config["model_args"] = timm.arguments;
  if (timm.in_channels != 3) config["model_args"]["in_chans"] = timm.in_channels;
  if (std::ssize(model.class_names) == timm.num_classes) config["label_names"] = model.class_names;
  nn::write_config(folder, config);
  return !model.has_surgery;
}

/// BiT's processor is the one that can both resize and crop as told.
void write_preprocessor_config(const std::filesystem::path& folder,
                               const ImagePreprocessing& images) {
  const auto square = [](int64_t side) { return nn::Config{{"height", side}, {"width", side}}; };
  const auto values = [](const std::vector<double>& all) {
    return all.size() == 1 ? nn::Config(all[0]) : nn::Config(all);
  };
  const int64_t resized = size_before_crop(images.size, images.crop_pct);
  const nn::Config config{
      {"image_processor_type", "BitImageProcessor"},
      {"size", images.squash ? square(resized) : nn::Config{{"shortest_edge", resized}}},
      {"resample",
       std::ranges::find(pillow_filters, plain_filter(images)) - pillow_filters.begin()},
      {"do_center_crop", true},
      {"crop_size", square(images.size)},
      {"image_mean", values(images.mean)},
      {"image_std", values(images.std)}};
  write_file(expand_home(folder) / "preprocessor_config.json", config.dump(2) + "\n");
}

}  // namespace stretto::tasks
