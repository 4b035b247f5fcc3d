#include "stretto/data/tokenizer.h"

#include "core/check.h"
#include "core/files.h"

namespace stretto::data {

std::vector<int64_t> Tokenizer::apply_chat_template(const std::vector<ChatMessage>& /*messages*/,
                                                    bool /*add_generation_prompt*/) const {
  fail<UsageError>("the tokenizer has no chat template, so its model can only continue a text");
}

ChatTokens Tokenizer::find_answers(const std::vector<ChatMessage>& /*messages*/,
                                   int64_t /*most_tokens*/) const {
  fail<UsageError>("the tokenizer has no chat template, so its model cannot learn from messages");
}

bool TokenizerFormat::is_in(const std::filesystem::path& folder) const {
  const std::vector<std::string> names = file_names();
  std::error_code ignored;
  return !names.empty() && std::filesystem::exists(expand_home(folder) / names[0], ignored);
}

TokenizerPtr TokenizerFormat::learn(const Dataset& /*texts*/, int64_t /*size*/) const {
  fail<UsageError>("this kind of tokenizer cannot learn a vocabulary; give it one to load");
}

}  // namespace stretto::data
