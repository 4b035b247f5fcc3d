#include "stretto/tasks/architecture.h"

#include "nn/config_file.h"
#include "nn/folder_files.h"

namespace stretto::tasks {
namespace {

std::vector<std::string> texts_in_config(const nn::Config& config, const std::string& key) {
  const nn::Config* value = &config;
  for (const std::string& step : split(key, '.')) {
    if (!value->contains(step)) return {};
    value = &value->at(step);
  }
  std::vector<std::string> texts;
  for (const nn::Config& item : value->is_array() ? *value : nn::Config::array({*value})) {
    require<UsageError>(item.is_primitive(), "{}: expected a value, or a list of them", key);
    if (!item.is_null()) texts.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return texts;
}

}  // namespace

std::vector<std::string> config_value(const std::filesystem::path& folder, const std::string& key) {
  if (!nn::has_config(folder)) return {};
  return nn::read_config(folder / nn::config_name,
                         [&](const nn::Config& config) { return texts_in_config(config, key); });
}

bool Architecture::recognizes(const std::filesystem::path& folder) const {
  const std::string own = model_type();
  const std::string saved = join(config_value(folder, "model_type"));
  return !own.empty() && (saved == own || saved == nn::changed_layers_prefix + own);
}

ModelConfig Architecture::read_config(const std::filesystem::path& folder) {
  if (model_type().empty()) return {};
  return nn::read_config(folder / nn::config_name, [&](const nn::Config& config) {
    require<UsageError>(recognizes(folder), "the model_type is {}, but the model's is {}",
                        in_quotes(join(texts_in_config(config, "model_type"))), model_type());
    ModelConfig found;
    for (const Option& option : describe()) {
      const std::vector<std::string> texts = texts_in_config(config, option.name());
      if (!texts.empty()) found.options[option.name()] = texts;
    }
    return found;
  });
}

bool Architecture::write_config(const std::filesystem::path& folder, const TrainedModel& model) {
  if (model_type().empty()) return false;
  nn::Config config = nn::config_of_options(describe());
  config["model_type"] = (model.has_surgery ? nn::changed_layers_prefix : "") + model_type();
  if (!model.class_names.empty()) nn::add_class_names(config, model.class_names);
  nn::write_config(folder, config);
  return !model.has_surgery;
}

}  // namespace stretto::tasks
