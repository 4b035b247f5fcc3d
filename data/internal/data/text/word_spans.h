#pragma once

#include <string>
#include <vector>

#include "stretto/data/tokenizer.h"

namespace stretto::data {

struct WordSpan {
  size_t begin;  ///< In bytes.
  size_t end;
  int64_t first_token;  ///< In the text's row, which starts with any special token.
};

/// The words between spaces, without those that have no token. With `parts_marks`, a mark of
/// punctuation is a word by itself, unless it is within one, as in "Jean-Paul" or "3.5".
std::vector<WordSpan> word_spans(const Tokenizer& tokenizer, std::string_view text,
                                 bool parts_marks);

}  // namespace stretto::data
