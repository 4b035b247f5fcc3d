#include "text/tokenizer_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/text/decoding.h"

namespace stretto::data {
namespace {

/// Null if there is no such file.
nlohmann::json object_in(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return {};
  try {
    nlohmann::json object = nlohmann::json::parse(read_text(file));
    require<UsageError>(object.is_object(), "{} does not hold a JSON object", file.string());
    return object;
  } catch (const nlohmann::json::exception& error) {
    fail<UsageError>("{} is not valid JSON: {}", file.string(), on_one_line(error.what()));
  }
}

AddedToken added_token_of(const nlohmann::json& value, bool is_special) {
  if (value.is_string()) return {value.get<std::string>(), is_special, !is_special};
  is_special |= value.value("special", false);
  return {value.at("content").get<std::string>(), is_special,
          value.value("normalized", !is_special), value.value("single_word", false),
          value.value("lstrip", false),           value.value("rstrip", false)};
}

/// Those that the settings name, which need not have ids yet.
std::vector<AddedToken> special_tokens_in(const nlohmann::json& settings) {
  std::vector<std::string> keys{"bos_token", "eos_token", "unk_token", "sep_token",
                                "pad_token", "cls_token", "mask_token"};
  for (const auto& [key, value] : settings.items()) {
    if (key.ends_with("_token") && (value.is_string() || value.is_object())) keys.push_back(key);
  }
  std::vector<AddedToken> tokens;
  for (const std::string& key : keys) {
    if (const auto value = settings.value(key, nlohmann::json()); !value.is_null())
      tokens.push_back(added_token_of(value, true));
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const nlohmann::json& value : settings.value(key, nlohmann::json()))
      tokens.push_back(added_token_of(value, true));
  }
  return tokens;
}

/// "added_tokens_decoder" takes the place of the two older files, and overrules tokenizer.json.
std::vector<AddedToken> added_tokens_in(const TokenizerFiles& files) {
  const std::vector<AddedToken> specials = special_tokens_in(files.settings);
  const nlohmann::json decoder = files.settings.value("added_tokens_decoder", nlohmann::json());
  std::map<int64_t, AddedToken> by_id;
  if (decoder.is_null()) {
    const nlohmann::json ids = object_in(files.folder / "added_tokens.json");
    for (const auto& [content, id] : ids.items()) {
      const bool is_special = std::ranges::count(specials, content, &AddedToken::content) > 0;
      by_id[id.get<int64_t>()] = {content, is_special, !is_special};
    }
  }
  if (files.definition.contains("added_tokens")) {
    for (const nlohmann::json& token : files.definition.at("added_tokens"))
      by_id[token.at("id").get<int64_t>()] = added_token_of(token, false);
  }
  for (const auto& [id, token] : decoder.items())
    by_id[nlohmann::json::parse(id).get<int64_t>()] = added_token_of(token, false);

  std::vector<AddedToken> tokens;
  std::set<std::string> seen;
  const auto add = [&](const AddedToken& token) {
    if (!token.content.empty() && seen.insert(token.content).second) tokens.push_back(token);
  };
  for (const auto& [id, token] : by_id) add(token);
  std::ranges::for_each(specials, add);
  return tokens;
}

void refuse_other_than(const TokenizerFiles& files, const nlohmann::json& usual) {
  for (const auto& [key, expected] : usual.items()) {
    const nlohmann::json value = files.settings.value(key, expected);
    if (!value.is_null() && value != expected)
      files.refuse(tokenizer_settings_name, fmt::format("{} = {}", key, value.dump()));
  }
}

}  // namespace

TokenizerFiles::TokenizerFiles(const std::filesystem::path& folder,
                               const std::filesystem::path& definition_file)
    : folder(folder),
      definition(object_in(definition_file)),
      settings(object_in(folder / tokenizer_settings_name)),
      has_settings(!settings.is_null()) {
  if (!has_settings) settings = nlohmann::json::object();
  if (!settings.contains("added_tokens_decoder")) {
    const nlohmann::json older = object_in(folder / "special_tokens_map.json");
    if (!older.is_null()) settings.update(older);
  }
  const nlohmann::json named =
      settings.contains("tokenizer_class") ? settings : object_in(folder / "config.json");
  if (named.contains("tokenizer_class") && !named.at("tokenizer_class").is_null())
    class_name = named.at("tokenizer_class").get<std::string>();
  if (class_name.ends_with("Fast")) class_name.resize(class_name.size() - 4);
  refuse_other_than(*this, {{"split_special_tokens", false}, {"auto_map", nullptr}});
  refuse_on_the_left("truncation");
  added = added_tokens_in(*this);
}

std::string TokenizerFiles::special_token(const std::string& key,
                                          const std::string& otherwise) const {
  const nlohmann::json value = settings.value(key, nlohmann::json());
  return value.is_null() ? otherwise : added_token_of(value, true).content;
}

std::optional<int64_t> TokenizerFiles::model_max_length() const {
  const nlohmann::json value =
      settings.value("model_max_length", settings.value("max_len", nlohmann::json()));
  // `transformers` writes 1e30 for none.
  const double length = value.is_number() ? value.get<double>() : 0;
  return length >= 1 && length < 1e9 ? std::optional(static_cast<int64_t>(length)) : std::nullopt;
}

void TokenizerFiles::refuse_on_the_left(const std::string& step) const {
  refuse_other_than(*this, {{step + "_side", "right"}});
  if (definition.contains(step) && definition.at(step).contains("direction") &&
      definition.at(step).at("direction") != "Right")
    refuse(tokenizer_definition_name, step + " on the left");
}

void TokenizerFiles::refuse(const char* file, const std::string& what) const {
  fail<UsageError>("{}: {} is not supported, and the token ids would be wrong without it",
                   (folder / file).string(), on_one_line(what));
}

std::vector<std::string> vocabulary_in(const nlohmann::json& ids,
                                       const std::filesystem::path& file) {
  std::vector<std::string> tokens;
  for (const auto& [token, value] : ids.items()) {
    const auto id = value.get<size_t>();
    require<UsageError>(id < 2 * ids.size() && (id >= tokens.size() || tokens[id].empty()),
                        "{}: the token {} has the id {}, which is taken or out of range",
                        file.string(), in_quotes(token), value.dump());
    tokens.resize(std::max(tokens.size(), id + 1));
    tokens[id] = token;
  }
  return tokens;
}

nlohmann::json json_of(const AddedToken& token) {
  return {{"content", token.content},          {"special", token.is_special},
          {"normalized", token.is_normalized}, {"single_word", token.is_single_word},
          {"lstrip", token.strips_left},       {"rstrip", token.strips_right}};
}

}  // namespace stretto::data
