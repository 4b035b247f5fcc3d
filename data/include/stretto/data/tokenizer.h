#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/data/dataset.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// Ids with a fixed role. A tokenizer leaves at `none` those that it lacks.
struct SpecialTokens {
  static constexpr int64_t none = -1;

  int64_t pad = 0;
  int64_t unknown = none;
  int64_t cls = none;  ///< Starts each row.
  int64_t sep = none;  ///< Follows each text.
  int64_t mask = none;
  bool repeats_sep = false;  ///< It comes twice between the texts of a pair, as for RoBERTa.

  bool contains(int64_t id) const {
    return id == pad || id == unknown || id == cls || id == sep || id == mask;
  }
};

struct ChatMessage {
  std::string role{};  ///< Such as "system", "user" or "assistant".
  std::string content{};
};

/// The ids of a conversation, and where the assistant speaks.
struct ChatTokens {
  struct Answer {
    int64_t message;
    int64_t begin;  ///< After the header of its turn.
    int64_t end;    ///< After the token that ends its turn.
  };

  std::vector<int64_t> ids{};
  std::vector<Answer> answers{};
};

/// Turns text into token ids and back. Any number of threads may use one at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Adds no special tokens.
  virtual std::vector<int64_t> encode(std::string_view text) const = 0;
  virtual std::string decode(const std::vector<int64_t>& ids) const = 0;
  /// By id.
  virtual const std::vector<std::string>& tokens() const = 0;
  /// Writes the files from which its TokenizerFormat loads it. `model_max_length`, if it is given,
  /// is the length of the rows that the model was trained on.
  virtual void save(const std::filesystem::path& folder,
                    std::optional<int64_t> model_max_length) const = 0;

  virtual SpecialTokens special() const { return {}; }
  /// The text of one token, without any mark for its place in a word.
  virtual std::string text_of(int64_t id) const { return decode({id}); }
  /// The most tokens that its model takes, if the files that it was loaded from say.
  virtual std::optional<int64_t> model_max_length() const { return std::nullopt; }
  /// Whether the second text of a pair has the token type 1.
  virtual bool marks_pairs() const { return false; }

  /// Whether a token is a marker, and no part of any text.
  virtual bool is_special(int64_t id) const { return special().contains(id); }
  virtual std::optional<int64_t> end_of_text() const { return std::nullopt; }

  /// Its source, in Jinja; or else empty.
  virtual std::string chat_template() const { return {}; }
  bool has_chat_template() const { return !chat_template().empty(); }
  /// The ids of a conversation, as the model was trained on them. With `add_generation_prompt`
  /// they end where the assistant's answer begins. Only an assistant's message can hold special
  /// tokens: in any other, they stay text. Without a template it is a UsageError.
  virtual std::vector<int64_t> apply_chat_template(const std::vector<ChatMessage>& messages,
                                                   bool add_generation_prompt) const;
  /// The same for training. It looks no further than the first answer that ends past `most_tokens`.
  virtual ChatTokens find_answers(const std::vector<ChatMessage>& messages,
                                  int64_t most_tokens) const;

  int64_t size() const { return std::ssize(tokens()); }

  /// The batch that `unlabelled_text` would give, padded only to the longest of the texts. By
  /// default they are truncated to `model_max_length`, or else to 512 tokens.
  Batch operator()(const std::vector<std::string>& texts,
                   std::optional<int64_t> max_length = {}) const;
};

using TokenizerPtr = std::shared_ptr<const Tokenizer>;

/// How one kind of tokenizer is found in a model folder, loaded and learned. This is what a
/// registry holds; docs/extending.md has an example.
class TokenizerFormat {
 public:
  virtual ~TokenizerFormat() = default;

  /// All the files in a folder that `load` may read. The first is the main one.
  virtual std::vector<std::string> file_names() const = 0;
  /// `path` is a folder, or whatever a recipe gives as `tokenizer.vocab`.
  virtual TokenizerPtr load(const std::filesystem::path& path) const = 0;

  /// Its options, in a recipe's `tokenizer`.
  virtual std::vector<Option> describe() { return {}; }
  /// Whether a folder has a tokenizer of this kind. By default, whether it has the main file.
  virtual bool is_in(const std::filesystem::path& folder) const;
  /// A vocabulary of at most `size` tokens, for a dataset of `Text`. By default it is a UsageError.
  virtual TokenizerPtr learn(const Dataset& texts, int64_t size) const;
};

using TokenizerFormatPtr = std::shared_ptr<const TokenizerFormat>;

/// What is left open is as a tokenizer_config.json beside the vocabulary says, if there is one.
struct WordPieceOptions {
  std::optional<bool> do_lower_case{};  ///< By default, unless the vocabulary has capitals.
  std::optional<bool> strip_accents{};  ///< By default, as `do_lower_case`.
  std::optional<bool> tokenize_chinese_chars{};  ///< Each is a word by itself; by default true.

  std::vector<Option> describe();
};

/// BERT's tokenizer, which gives the ids that Hugging Face's does. Copies share the vocabulary, and
/// any number of threads may use one.
class WordPiece : public Tokenizer {
 public:
  /// A token's id is its place. One that goes on from another within a word starts with "##".
  explicit WordPiece(std::vector<std::string> tokens, const WordPieceOptions& options = {});

  /// Whether a folder has a tokenizer.json or a vocab.txt.
  static bool is_in(const std::filesystem::path& folder);
  /// From such a folder or file, with the settings and added tokens in the files beside it. A
  /// tokenizer that would give other ids in `transformers` is a UsageError that names the cause.
  static WordPiece load(const std::filesystem::path& path, const WordPieceOptions& options = {});
  /// At most `size` tokens, made by merging the commonest neighbours in the first 64 MB of `texts`,
  /// which is a dataset of `Text`. It is uncased by default, and the same every time.
  static WordPiece learn(const Dataset& texts, int64_t size, const WordPieceOptions& options = {});
  /// Writes vocab.txt and tokenizer_config.json, and removes a tokenizer.json, which would be read
  /// instead. `model_max_length` is by default the one that was loaded.
  void save(const std::filesystem::path& folder,
            std::optional<int64_t> model_max_length) const override;
  void save(const std::filesystem::path& folder) const { save(folder, std::nullopt); }

  /// Special and added tokens in the text get their ids. Invalid UTF-8 is an Error.
  std::vector<int64_t> encode(std::string_view text) const override;
  /// Words, with spaces between them.
  std::string decode(const std::vector<int64_t>& ids) const override;
  std::string text_of(int64_t id) const override;
  /// The added ones come last.
  const std::vector<std::string>& tokens() const override;
  SpecialTokens special() const override;
  std::optional<int64_t> model_max_length() const override;
  bool marks_pairs() const override;

  /// A copy, so that one can be given to a dataset directly.
  operator TokenizerPtr() const { return std::make_shared<WordPiece>(*this); }

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  explicit WordPiece(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace stretto::data

#pragma GCC visibility pop
