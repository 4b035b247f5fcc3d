#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jinja/value.h"
#include "stretto/data/tokenizer.h"
#include "text/tokenizer_files.h"

namespace stretto::data {

inline constexpr const char* chat_template_name = "chat_template.jinja";

/// It is parsed when it is used, so that one which is not supported leaves the tokenizer usable.
class ChatTemplate {
 public:
  /// Nothing if the folder has none.
  static std::optional<ChatTemplate> of(const TokenizerFiles& files);

  const std::string& source() const { return source_; }
  /// A fault of the template, or a conversation that it refuses, is a UsageError.
  std::string render(const std::vector<ChatMessage>& messages, bool add_generation_prompt) const;

 private:
  std::string source_;
  std::string origin_;
  jinja::Namespace variables_;
};

}  // namespace stretto::data
