#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

// The JSON files of a model folder.
namespace stretto::nn {

using Config = nlohmann::json;

inline constexpr const char* config_name = "config.json";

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

/// Refuses a head whose outputs are not one class for each input, or one score.
inline void require_single_label(const Config& config) {
  const Config problem = config.value("problem_type", Config());
  const bool has_several_scores =
      problem == "regression" && config.value("id2label", Config()).size() != 1;
  require<UsageError>(problem != "multi_label_classification" && !has_several_scores,
                      "the problem_type {} is not supported{}", problem.dump(),
                      has_several_scores ? " with several outputs" : "");
}

inline void write_config(const std::filesystem::path& folder, const Config& config) {
  write_file(expand_home(folder) / config_name,
             config.dump(2, ' ', false, Config::error_handler_t::replace) + "\n");
}

}  // namespace stretto::nn
