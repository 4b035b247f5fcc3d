#include "bpe/chat_template.h"

#include "core/check.h"
#include "data/text/decoding.h"
#include "jinja/render.h"

namespace stretto::data {

std::optional<ChatTemplate> ChatTemplate::of(const TokenizerFiles& files) {
  ChatTemplate result;
  const std::filesystem::path file = files.folder / chat_template_name;
  const bool has_file = std::filesystem::is_regular_file(file);
  result.origin_ = (has_file ? file : files.folder / tokenizer_settings_name).string();
  const nlohmann::json given = files.settings.value("chat_template", nlohmann::json());
  if (has_file) {
    result.source_ = read_text(file);
  } else if (given.is_array()) {
    for (const nlohmann::json& named : given) {
      if (named.at("name") == "default") result.source_ = named.at("template");
    }
  } else if (!given.is_null()) {
    result.source_ = given;
  }
  result.variables_ = {{"tools", nullptr}, {"documents", nullptr}};
  for (const auto& [key, value] : files.settings.items()) {
    if (key.ends_with("_token") && (value.is_string() || value.is_object()))
      result.variables_[key] = files.special_token(key, "");
  }
  return result.source_.empty() ? std::nullopt : std::optional(std::move(result));
}

std::string ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                 bool add_generation_prompt) const try {
  jinja::Items turns;
  turns.reserve(messages.size());
  for (const auto& [role, content] : messages)
    turns.emplace_back(jinja::Entries{{"role", role}, {"content", content}});
  jinja::Namespace variables = variables_;
  variables["messages"] = std::move(turns);
  variables["add_generation_prompt"] = add_generation_prompt;
  return jinja::render(jinja::parse(source_), variables);
} catch (const Error& error) {
  fail<UsageError>("the chat template in {}: {}", origin_, error.what());
}

}  // namespace stretto::data
