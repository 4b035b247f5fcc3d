#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "nn/folder_files.h"
#include "stretto/core/options.h"

// The JSON files of a model folder.
namespace stretto::nn {

using Config = nlohmann::json;

inline bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(expand_home(path), ignored);
}

/// What `read` makes of the file's object. Any fault is a UsageError that starts with the path.
template <class Read>
auto read_config(const std::filesystem::path& file, const Read& read) {
  constexpr int64_t largest = int64_t{16} << 20;
  const std::string name = expand_home(file).string();
  const std::string text = read_file(name, largest);
  const std::string_view json = without_byte_order_mark(text, name);
  try {
    const Config config = Config::parse(json);
    require<UsageError>(config.is_object(), "it is not a JSON object");
    return read(config);
  } catch (const Config::exception& error) {
    fail<UsageError>("{} is not a model's configuration: {}", name, on_one_line(error.what()));
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", name, error.what());
  }
}

/// Refuses a key that is there with another value than the one in `supported`.
inline void require_values(const Config& config, const Config& supported) {
  for (const auto& [key, value] : supported.items()) {
    const Config given = config.value(key, Config());
    require<UsageError>(given.is_null() || given == value, "{} is {}, and only {} is supported",
                        key, given.is_primitive() ? on_one_line(given.dump()) : "something else",
                        value.dump());
  }
}

/// An activation has several names.
inline void use_usual_activation_name(Config& config, const char* key) {
  const Config given = config.value(key, Config());
  if (given == "gelu_pytorch_tanh") config[key] = "gelu_new";
  if (given == "swish") config[key] = "silu";
}

/// Without the mark of changed layers.
inline std::string timm_architecture(const Config& config) {
  auto name = config.at("architecture").get<std::string>();
  return name.starts_with(changed_layers_prefix) ? name.substr(name.find('-') + 1) : name;
}

/// Refuses any of them that is not `known`, and changes the results.
inline Config timm_arguments(const Config& config, const std::vector<std::string>& known = {}) {
  Config arguments = config.value("model_args", Config::object());
  for (const auto& [key, value] : arguments.items()) {
    require<UsageError>(key == "in_chans" || key == "num_classes" || key.starts_with("drop_") ||
                            std::ranges::count(known, key) > 0,
                        "model_args has {}, which is not supported", in_quotes(key));
  }
  return arguments;
}

/// An object with a key for each option that is set.
inline Config config_of_options(const std::vector<Option>& options) {
  Config config = Config::object();
  for (const Option& option : options) {
    const Option::Kind kind = option.kind();
    Config values = Config::array();
    for (const std::string& text : option.get()) {
      const bool is_literal = kind == Option::Kind::boolean || kind == Option::Kind::integer;
      values.push_back(kind == Option::Kind::number ? Config(parse_number(text).value_or(0))
                       : is_literal                 ? Config::parse(text)
                                                    : Config(text));
    }
    if (option.count() == Option::Count::list) {
      config[option.name()] = values;
    } else if (!values.empty()) {
      config[option.name()] = values[0];
    }
  }
  return config;
}

/// Sets each option for which there is a key. One that is null leaves its option unset, if that can
/// be.
inline void set_from(const Config& config, const std::vector<Option>& options) {
  for (const Option& option : options) {
    if (!config.contains(option.name())) continue;
    const Config& value = config.at(option.name());
    if (value.is_null() && option.count() != Option::Count::optional) continue;
    require<UsageError>(value.is_primitive(), "{} must be one value", option.name());
    try {
      option.set(value.is_null()
                     ? std::vector<std::string>()
                     : std::vector{value.is_string() ? value.get<std::string>() : value.dump()});
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", option.name(), error.what());
    }
  }
}

/// As transformers lists them.
inline void add_class_names(Config& config, const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    config["id2label"][std::to_string(i)] = names[i];
    config["label2id"][names[i]] = i;
  }
}

inline void write_config(const std::filesystem::path& folder, const Config& config) {
  write_file(expand_home(folder) / config_name,
             config.dump(2, ' ', false, Config::error_handler_t::replace) + "\n");
}

}  // namespace stretto::nn
