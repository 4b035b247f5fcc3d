#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/data/dataset.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// What is left open is as a tokenizer_config.json beside the vocabulary says, if there is one.
struct WordPieceOptions {
  std::optional<bool> do_lower_case{};  ///< By default, unless the vocabulary has capitals.
  std::optional<bool> strip_accents{};  ///< By default, as `do_lower_case`.
  std::optional<bool> tokenize_chinese_chars{};  ///< Each is a word by itself; by default true.

  std::vector<Option> describe();
};

/// The ids of [PAD], [UNK], [CLS], [SEP] and [MASK], or of what a tokenizer has in their places.
struct SpecialTokens {
  int64_t pad = 0;
  int64_t unknown = 0;
  int64_t cls = 0;
  int64_t sep = 0;
  int64_t mask = 0;

  bool contains(int64_t id) const {
    return id == pad || id == unknown || id == cls || id == sep || id == mask;
  }
};

/// BERT's tokenizer, which gives the ids that Hugging Face's does. Copies share the vocabulary, and
/// any number of threads may use one.
class WordPiece {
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
            std::optional<int64_t> model_max_length = {}) const;

  /// Adds no [CLS] or [SEP]. Special and added tokens get their ids. Invalid UTF-8 is an Error.
  std::vector<int64_t> encode(std::string_view text) const;
  /// Words, with spaces between them.
  std::string decode(const std::vector<int64_t>& ids) const;

  /// By id, with the added ones last.
  const std::vector<std::string>& tokens() const;
  int64_t size() const { return std::ssize(tokens()); }
  const SpecialTokens& special() const;
  /// The most tokens that its model takes, if the files that it was loaded from say.
  std::optional<int64_t> model_max_length() const;
  /// Whether the second text of a pair has the token type 1. Its files may say that it has not.
  bool marks_pairs() const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  explicit WordPiece(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace stretto::data

#pragma GCC visibility pop
