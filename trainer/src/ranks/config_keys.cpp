#include "ranks/config_keys.h"

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"

namespace stretto {

nlohmann::json parse_config(const std::string& source) {
  constexpr int64_t largest_config = 1 << 20;
  const bool is_text = trimmed(source).starts_with('{');
  const std::string text = is_text ? source : read_file(expand_home(source), largest_config);
  const std::string name = is_text ? "its text" : source;
  const auto keep_shallow = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    require<UsageError>(depth < 16, "{} is nested too deeply", name);
    return true;
  };
  try {
    nlohmann::json config = nlohmann::json::parse(without_byte_order_mark(text, name), keep_shallow,
                                                  true, /*ignore_comments=*/true);
    require<UsageError>(config.is_object(), "{} is not a JSON object", name);
    return config;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail<UsageError>("{} is not JSON: {}", name, on_one_line(reason.substr(reason.find(' ') + 1)));
  }
}

bool read_key(const std::string& key, const nlohmann::json& value,
              const std::vector<Option>& keys) {
  const auto option = std::ranges::find(keys, key, &Option::name);
  if (option == keys.end()) return false;
  if (value.is_null() || value == "auto")
    return true;  // Hugging Face's way to leave it to the trainer.
  try {
    option->set({value.is_string() ? value.get<std::string>() : value.dump()});
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", key, error.what());
  }
  return true;
}

void refuse_keys(const std::vector<std::string>& unsupported, const std::vector<Option>& keys,
                 std::string_view advice) {
  std::vector<std::string> quoted;
  std::vector<std::string> known;
  std::ranges::transform(unsupported, std::back_inserter(quoted),
                         [](const std::string& key) { return in_quotes(key); });
  std::ranges::transform(keys, std::back_inserter(known), &Option::name);
  require<UsageError>(quoted.empty(), "{} {} not supported. {}. The keys that are: {}",
                      join(quoted), quoted.size() == 1 ? "is" : "are", advice, join(known));
}

void set_option(TrainerOptions& options, const std::string& name, const std::string& value,
                std::string_view key) {
  const auto find_in = [&](TrainerOptions& all) {
    const std::vector<Option> list = all.describe();
    return *std::ranges::find(list, name, &Option::name);
  };
  TrainerOptions defaults;
  const Option option = find_in(options);
  const std::vector<std::string> before = option.get();
  option.set({value});
  require<UsageError>(before == find_in(defaults).get() || before == option.get(),
                      "{} asks for {}: {}, but that is {}", key, name, value, join(before));
}

}  // namespace stretto
