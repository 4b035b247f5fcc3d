#include "data/text/word_spans.h"

#include <utf8proc.h>

#include <algorithm>

namespace stretto::data {
namespace {

enum class LetterKind : uint8_t { space, mark, other };

/// Moves `at` past the letter.
LetterKind next_letter_kind(std::string_view text, size_t& at) {
  utf8proc_int32_t letter = 0;
  at += std::max<int64_t>(utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()) + at,
                                           static_cast<int64_t>(text.size() - at), &letter),
                          1);
  const char* category = utf8proc_category_string(letter);
  if (category[0] == 'Z' || (letter >= '\t' && letter <= '\r')) return LetterKind::space;
  const bool is_ideograph = letter >= 0x3400 && letter <= 0x9FFF;
  return category[0] == 'P' || category[0] == 'S' || is_ideograph ? LetterKind::mark
                                                                  : LetterKind::other;
}

}  // namespace

std::vector<WordSpan> word_spans(const Tokenizer& tokenizer, std::string_view text,
                                 bool parts_marks) {
  std::vector<WordSpan> words;
  for (auto [at, last] = std::pair(size_t{0}, LetterKind::space); at < text.size();) {
    const size_t begin = at;
    LetterKind kind = next_letter_kind(text, at);
    size_t next = at;
    const bool is_inner = last == LetterKind::other && at < text.size() &&
                          std::string_view("-.,").find(text[begin]) != std::string_view::npos &&
                          next_letter_kind(text, next) == LetterKind::other;
    if (kind == LetterKind::mark && (!parts_marks || is_inner)) kind = LetterKind::other;
    if (kind == LetterKind::mark || (kind == LetterKind::other && last != kind))
      words.push_back({begin, at, 0});
    if (kind != LetterKind::space) words.back().end = at;
    last = kind;
  }
  // No token reaches over a space, so counting starts again at the last one.
  constexpr size_t longest_run = 256;
  std::vector<WordSpan> result;
  size_t start = 0;
  size_t done = 0;
  int64_t before_start = tokenizer.special().cls == SpecialTokens::none ? 0 : 1;
  int64_t tokens = before_start;
  for (const WordSpan& word : words) {
    if (word.begin > done || word.begin - start > longest_run) {
      start = done;
      before_start = tokens;
    }
    // Byte-level tokenizers have tokens for all but the last of several spaces.
    const size_t own =
        word.begin > done && text[word.begin - 1] == ' ' ? word.begin - 1 : word.begin;
    const int64_t first =
        before_start + std::ssize(tokenizer.encode(text.substr(start, own - start)));
    tokens = before_start + std::ssize(tokenizer.encode(text.substr(start, word.end - start)));
    if (tokens > first) {
      result.push_back({word.begin, word.end, first});
    } else if (!result.empty() && result.back().end == word.begin) {
      result.back().end = word.end;  // They share a token.
    }
    done = word.end;
  }
  return result;
}

}  // namespace stretto::data
