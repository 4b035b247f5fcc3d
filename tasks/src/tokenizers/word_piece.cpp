#include "builtin.h"

namespace stretto::tasks {
namespace {

class WordPieceFormat : public data::TokenizerFormat {
 public:
  std::vector<Option> describe() override { return options_.describe(); }

  std::vector<std::string> file_names() const override {
    return {"vocab.txt", "tokenizer.json", "tokenizer_config.json", "added_tokens.json",
            "special_tokens_map.json"};
  }
  bool is_in(const std::filesystem::path& folder) const override {
    return data::WordPiece::is_in(folder);
  }

  data::TokenizerPtr load(const std::filesystem::path& path) const override {
    return data::WordPiece::load(path, options_);
  }
  data::TokenizerPtr learn(const data::Dataset& texts, int64_t size) const override {
    return data::WordPiece::learn(texts, size, options_);
  }

 private:
  data::WordPieceOptions options_;
};

}  // namespace

void add_word_piece(Registry& registry) {
  registry.tokenizers.add<WordPieceFormat>(
      {"wordpiece", "BERT's tokenizer, from a vocab.txt or a tokenizer.json"});
}

}  // namespace stretto::tasks
