#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stretto/data/tokenizer.h"
#include "text/added_tokens.h"
#include "text/words.h"

namespace stretto::data {

/// In the order of SpecialTokens.
inline constexpr std::array special_token_keys{"pad_token", "unk_token", "cls_token", "sep_token",
                                               "mask_token"};

/// All that makes a WordPiece.
struct WordPieceParts {
  std::vector<std::string> vocabulary{};
  WordPieceOptions options{};
  std::array<std::string, 5> specials{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
  std::vector<AddedToken> added{};
  std::optional<int64_t> model_max_length{};
  bool marks_pairs = true;
};

struct WordPiece::Impl {
  explicit Impl(WordPieceParts parts);

  /// The longest token that fits, again and again; or one [UNK] for the whole word.
  void add_word(std::string_view word, std::vector<int64_t>& ids) const;

  using Table = std::unordered_map<std::string_view, int64_t>;
  std::vector<std::string> tokens;
  size_t vocabulary_size;  ///< The tokens after these were added, and are no pieces of words.
  BertNormalizer normalizer;
  Table starting;
  Table continuing;
  size_t longest = 0;
  std::map<int64_t, AddedToken> added;
  TokenFinder raw_finder;
  TokenFinder normalized_finder;
  SpecialTokens special;
  std::optional<int64_t> model_max_length;
  bool marks_pairs;
};

}  // namespace stretto::data
