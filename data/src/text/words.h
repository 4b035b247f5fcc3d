#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "stretto/data/tokenizer.h"

namespace stretto::data {

/// A word of more letters than this becomes [UNK].
inline constexpr int64_t longest_word = 100;
inline constexpr std::string_view continuation_prefix = "##";

/// Cleans text as BERT does.
struct BertNormalizer {
  BertNormalizer(const WordPieceOptions& options, bool lowers_by_default);

  /// With a space for each blank, and around each Chinese letter. `text` is valid UTF-8.
  std::string normalized(std::string_view text) const;

  bool lowers;
  bool strips_accents;
  bool separates_chinese;
};

/// Cuts normalized text at spaces and around punctuation.
void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit);

inline bool starts_a_letter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80; }

}  // namespace stretto::data
