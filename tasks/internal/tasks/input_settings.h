#pragma once

#include <optional>
#include <variant>

#include "stretto/data/image_folder.h"
#include "stretto/data/masks.h"
#include "stretto/tasks/model_folder.h"

namespace stretto::tasks {

struct TextSettings {
  data::TokenizerPtr tokenizer{};
  int64_t max_tokens = 0;
};

/// How a model's inputs are made of image files or of texts.
using InputSettings = std::variant<data::ImageFolderOptions, data::ImageMaskOptions, TextSettings>;

/// Nothing, if the folder does not say. A recipe can prepare any dataset's inputs, but here only
/// Stretto's own datasets are known.
std::optional<InputSettings> input_settings_of(const ModelFolder& folder, const Registry& registry);
data::DatasetPtr prepared_inputs(const std::vector<std::string>& inputs,
                                 const InputSettings& settings);

}  // namespace stretto::tasks
