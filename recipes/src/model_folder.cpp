#include "model_folder.h"

#include <cmath>
#include <cstring>

#include "builtin_datasets.h"
#include "core/files.h"
#include "nn/saved_weights.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/model_folder.h"
#include "stretto/nn/weights.h"

namespace stretto::recipes {
namespace {

/// How the recipe prepares an image to predict for, if timm can say that.
std::optional<nn::ImagePreprocessing> preprocessing_of(const Settings& settings) {
  const DatasetSettings& dataset = settings.inference_dataset();
  if (!dataset.component || settings.eval_data_spec) return std::nullopt;
  data::ImageFolderOptions options;
  const OptionValues values = values_of(dataset.component->options);
  if (!values.contains("crop_size")) return std::nullopt;
  for (const Option& option : options.describe()) {
    if (values.contains(option.name())) option.set(values.at(option.name()));
  }
  options = without_augmentation(options, settings.inheritance.crop_pct);
  if (options.crop_size <= 0 || options.resize_size < options.crop_size) return std::nullopt;
  double crop_pct =
      static_cast<double>(options.crop_size) / static_cast<double>(options.resize_size);
  if (size_before_crop(options.crop_size, crop_pct) < options.resize_size)
    crop_pct = std::nextafter(crop_pct, 0);
  return nn::ImagePreprocessing{options.crop_size, crop_pct,
                                options.squash,    values.at("interpolation").at(0),
                                options.mean,      options.std};
}

bool save_config_for_timm(const Settings& settings, const State& state,
                          const std::filesystem::path& folder) {
  const std::optional<nn::ImagePreprocessing> preprocessing = preprocessing_of(settings);
  if (settings.model.info.name != "resnet" || !preprocessing) return false;
  const OptionValues values = values_of(settings.model.options);
  nn::ResNetOptions resnet{
      .depth = std::stoll(values.at("model_name").at(0).substr(std::strlen("resnet")))};
  for (const Option& option : resnet.describe()) option.set(values.at(option.name()));
  return nn::save_resnet_config(folder, resnet, *preprocessing, state.model->metadata());
}

}  // namespace

void save_model_folder(const Settings& settings, Trainer& trainer,
                       const std::filesystem::path& folder) {
  const std::filesystem::path weights =
      std::filesystem::absolute(expand_home(folder)) / nn::weights_file_names.back();
  const std::filesystem::path second_name = weights.parent_path() / nn::weights_file_names.front();
  const State& state = trainer.state();
  trainer.save_weights(weights);
  if (state.communicator->rank() != 0) return;

  const auto* bert = dynamic_cast<const nn::Bert*>(state.model.get());
  if (bert != nullptr) bert->save_config(folder, state.class_names);
  const bool others_can_load = bert != nullptr ? bert->is_standard()
                                               : save_config_for_timm(settings, state, folder) &&
                                                     !nn::records_surgery(state.model->metadata());
  std::error_code error;
  if (!others_can_load) {
    std::filesystem::remove(second_name, error);
    return;
  }
  replace_atomically(second_name, [&](const std::filesystem::path& link) {
    std::filesystem::create_hard_link(weights, link, error);
    if (error) std::filesystem::copy_file(weights, link);
  });
}

}  // namespace stretto::recipes
