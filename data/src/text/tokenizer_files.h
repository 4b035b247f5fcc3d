#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "text/added_tokens.h"

namespace stretto::data {

inline constexpr const char* tokenizer_definition_name = "tokenizer.json";
inline constexpr const char* tokenizer_settings_name = "tokenizer_config.json";

/// What a Hugging Face folder says about its tokenizer, of whatever kind, merged as `transformers`
/// merges it. A setting that no kind here follows is a UsageError. Other faults in the files are
/// nlohmann::json's exceptions.
struct TokenizerFiles {
  TokenizerFiles() = default;
  /// `definition_file` is a tokenizer.json, or empty.
  TokenizerFiles(const std::filesystem::path& folder, const std::filesystem::path& definition_file);

  /// For a key such as "unk_token".
  std::string special_token(const std::string& key, const std::string& otherwise) const;
  std::optional<int64_t> model_max_length() const;
  /// For "padding" or "truncation".
  void refuse_on_the_left(const std::string& step) const;
  /// Throws a UsageError that says that `what` in `file` is not supported.
  [[noreturn]] void refuse(const char* file, const std::string& what) const;

  std::filesystem::path folder;
  nlohmann::json definition;  ///< Null if there is none.
  nlohmann::json settings;    ///< An object.
  bool has_settings = false;
  std::string class_name;         ///< Without "Fast", and empty if nothing names one.
  std::vector<AddedToken> added;  ///< In the order in which new ones get their ids.
};

/// By id, from an object of ids. A token that came twice in a vocab.txt has left a gap.
std::vector<std::string> vocabulary_in(const nlohmann::json& ids,
                                       const std::filesystem::path& file);

/// The value of "added_tokens_decoder" for one token.
nlohmann::json json_of(const AddedToken& token);

}  // namespace stretto::data
