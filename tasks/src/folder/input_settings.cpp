#include "tasks/input_settings.h"

#include "folder/run_config.h"
#include "stretto/data/text.h"
#include "tasks/loading.h"
#include "tasks/models.h"
#include "tasks/preprocessing.h"

namespace stretto::tasks {
namespace {

std::optional<InputSettings> settings_of_run(const ModelFolder& folder, const RunConfig& run) {
  if (run.has_data_spec) return std::nullopt;
  const auto& [name, values] = run.dataset.value_or(SavedComponent());
  if (const auto options = published_image_options(name, values)) return *options;
  if (name == "image_folder" || name == "image_table" || name == "imagenet" || name == "mds") {
    const std::optional<ImagePreprocessing> images = folder.image_preprocessing();
    return image_options_of(values, images ? std::optional(images->crop_pct) : std::nullopt);
  }
  if (name == "image_masks") {
    data::ImageMaskOptions options;
    set_values(options.describe(), values);
    return options;
  }
  const bool is_text = name == "labelled_text" || name == "masked_text" || name == "tagged_text" ||
                       name == "text_pairs";
  if (!is_text || !folder.tokenizer()) return std::nullopt;
  data::LabelledTextOptions options;
  set_values(options.describe(), values);
  return TextSettings{folder.tokenizer(), options.max_seq_len};
}

std::optional<InputSettings> settings_of_config(const ModelFolder& folder,
                                                const ModelConfig& config) {
  if (const data::TokenizerPtr tokenizer = folder.tokenizer())
    return TextSettings{
        tokenizer, max_tokens_of(folder, config).value_or(data::LabelledTextOptions().max_seq_len)};
  const std::optional<ImagePreprocessing> images = folder.image_preprocessing();
  if (!images) return std::nullopt;
  data::ImageFolderOptions options = image_options_of(values_of(*images), std::nullopt);
  options.resize_size = size_before_crop(images->size, images->crop_pct);
  options.grayscale = config.takes_grayscale;
  return options;
}

}  // namespace

std::optional<InputSettings> input_settings_of(const ModelFolder& folder,
                                               const Registry& registry) {
  const std::optional<RunConfig> run = read_run_config(folder.directory());
  const ModelConfig config =
      run ? ModelConfig() : config_of(folder, architecture_with_values(folder, registry));
  std::optional<InputSettings> settings;
  naming_source(folder.name(), [&] {
    settings = run ? settings_of_run(folder, *run) : settings_of_config(folder, config);
  });
  return settings;
}

data::DatasetPtr prepared_inputs(const std::vector<std::string>& inputs,
                                 const InputSettings& settings) {
  if (const auto* text = std::get_if<TextSettings>(&settings))
    return data::unlabelled_text(texts_of_inputs(inputs), text->tokenizer, text->max_tokens);
  const std::vector<std::filesystem::path> files(inputs.begin(), inputs.end());
  if (const auto* masks = std::get_if<data::ImageMaskOptions>(&settings))
    return data::images_to_segment(files, *masks);
  return data::image_files(files, std::get<data::ImageFolderOptions>(settings));
}

}  // namespace stretto::tasks
