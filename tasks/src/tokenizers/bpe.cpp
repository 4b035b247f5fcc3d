#include "stretto/data/bpe.h"

#include "builtin.h"

namespace stretto::tasks {
namespace {

class BpeFormat : public data::TokenizerFormat {
 public:
  std::vector<std::string> file_names() const override {
    return {"tokenizer.json", "tokenizer_config.json", "added_tokens.json",
            "special_tokens_map.json", "chat_template.jinja"};
  }
  bool is_in(const std::filesystem::path& folder) const override {
    return data::has_bpe_tokenizer(folder);
  }
  data::TokenizerPtr load(const std::filesystem::path& path) const override {
    return data::load_bpe_tokenizer(path);
  }
  data::TokenizerPtr learn(const data::Dataset& texts, int64_t size) const override {
    return data::learn_bpe_tokenizer(texts, size);
  }
};

}  // namespace

void add_bpe(Registry& registry) {
  registry.tokenizers.add<BpeFormat>(
      {"bpe", "The tokenizer of a language model, from a tokenizer.json"});
}

}  // namespace stretto::tasks
