#include "stretto/nn/model_folder.h"

#include <set>

#include "config_file.h"
#include "core/safetensors_io.h"

namespace stretto::nn {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> shards_of(const fs::path& index) {
  return read_config(index, [&](const Config& config) {
    std::set<fs::path> shards;
    for (const Config& shard : config.at("weight_map")) {
      const fs::path name = shard.get<std::string>();
      require<UsageError>(!name.has_parent_path(), "the shard {} lies outside the folder",
                          in_quotes(name.string()));
      shards.insert(index.parent_path() / name);
    }
    require<UsageError>(!shards.empty(), "it lists no tensor");
    return std::vector(shards.begin(), shards.end());
  });
}

bool was_saved_by_a_trainer(const fs::path& weights) {
  File file(weights, "rb");
  const ByteSource source{
      [&](void* destination, int64_t bytes) { return file.read_some(destination, bytes); },
      file.size()};
  return read_safetensors(source, weights.string(), SafetensorsPart::metadata)
      .metadata.contains("stretto.format_version");
}

std::vector<std::string> class_names_in(const Config& config) {
  const Config listed =
      config.value("label_names", config.value("id2label", config.value("labels", Config())));
  std::vector<std::string> names(listed.size());
  bool are_placeholders = true;
  for (size_t i = 0; i < names.size(); ++i) {
    const Config& name = listed.is_array() ? listed[i] : listed.at(std::to_string(i));
    names[i] = name.is_string() ? name.get<std::string>() : name.dump();
    are_placeholders = are_placeholders && names[i] == fmt::format("LABEL_{}", i);
  }
  return are_placeholders ? std::vector<std::string>() : names;
}

ImagePreprocessing from_timm(const Config& config) {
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

ImagePreprocessing from_transformers(const Config& config) {
  const std::string type =
      config.value("image_processor_type", config.value("feature_extractor_type", "ConvNext"));
  require<UsageError>(type.starts_with("ConvNext"), "the image processor {} is not supported",
                      in_quotes(type));
  require_values(config,
                 {{"do_resize", true}, {"do_rescale", true}, {"rescale_factor", 1 / 255.0}});

  const Config size = config.value("size", Config(384));
  const auto side = (size.is_object() ? size.at("shortest_edge") : size).get<int64_t>();
  const bool squashes = side >= 384;  // As ConvNextImageProcessor has it.
  const Config crop_pct = config.value("crop_pct", Config());
  const std::array filters{"nearest", "lanczos", "bilinear",
                           "bicubic", "box",     "hamming"};  // PIL's.
  const auto filter = config.value("resample", size_t{3});
  require<UsageError>(filter < filters.size(), "resample is {}, which is no filter", filter);
  const bool normalizes = config.value("do_normalize", true);
  const auto by_channel = [&](const char* key, double plain) {
    const Config given = normalizes ? config.value(key, Config(0.5)) : Config(plain);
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

std::vector<fs::path> weights_files(const fs::path& path) {
  const fs::path given = expand_home(path);
  std::error_code ignored;
  if (!fs::is_directory(given, ignored))
    return given.string().ends_with(".index.json") ? shards_of(given) : std::vector{given};
  // A run gives its weights both names. Whichever has been replaced since is the newer.
  const fs::path ours = given / weights_file_names.back();
  const fs::path theirs = given / weights_file_names.front();
  if (is_file(ours) && is_file(theirs) && was_saved_by_a_trainer(theirs)) return {ours};
  for (const char* name : weights_file_names) {
    if (is_file(given / name)) return weights_files(given / name);
  }
  if (is_file(given / "pytorch_model.bin")) return {given / "pytorch_model.bin"};  // It says more.
  fail<UsageError>(
      "{} is a directory without model.safetensors or weights.safetensors; as the weights, name a "
      "checkpoint, such as its checkpoints/latest-rank0.safetensors",
      path.string());
}

bool describes_model(const fs::path& folder) {
  return !folder.empty() && is_file(folder / config_name) &&
         read_config(folder / config_name, [](const Config& config) {
           return config.contains("model_type") || config.contains("architecture") ||
                  config.contains("hidden_size");
         });
}

std::vector<std::string> read_class_names(const fs::path& folder) {
  if (!is_file(folder / config_name)) return {};
  return read_config(folder / config_name, class_names_in);
}

bool is_imagenet_model(const fs::path& folder) {
  return is_file(folder / config_name) &&
         read_config(folder / config_name, [](const Config& config) {
           const Config tag =
               config.value("pretrained_cfg", Config::object()).value("tag", Config());
           return config.value("num_classes", 0) == 1000 && !config.contains("label_names") &&
                  tag.is_string() && tag.get<std::string>().find("in1k") != std::string::npos;
         });
}

std::optional<ImagePreprocessing> read_image_preprocessing(const fs::path& folder) {
  std::optional<ImagePreprocessing> found;
  if (is_file(folder / config_name)) {
    found = read_config(folder / config_name, [](const Config& config) {
      // Older folders have its keys at the top level.
      if (!config.contains("architecture")) return std::optional<ImagePreprocessing>();
      const Config own = config.value("pretrained_cfg", config);
      return own.contains("input_size") || own.contains("mean") ? std::optional(from_timm(own))
                                                                : std::nullopt;
    });
  }
  if (const fs::path file = folder / "preprocessor_config.json"; !found && is_file(file))
    found = read_config(file, from_transformers);
  require<UsageError>(!found || (found->crop_pct >= 0.01 && found->crop_pct <= 1),
                      "{}: crop_pct must be from 0.01 to 1", folder.string());
  return found;
}

}  // namespace stretto::nn
