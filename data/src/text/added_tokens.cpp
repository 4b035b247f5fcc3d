#include "text/added_tokens.h"

#include <utf8proc.h>

#include "text/words.h"

namespace stretto::data {
namespace {

int32_t first_letter_of(std::string_view text) {
  int32_t letter = 0;
  if (!text.empty())
    utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &letter);
  return letter;
}

/// As \w in a regular expression.
bool starts_with_word_letter(std::string_view text) {
  const utf8proc_category_t category = utf8proc_category(first_letter_of(text));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

bool starts_with_white_space(std::string_view text) {
  const int32_t letter = first_letter_of(text);
  const utf8proc_category_t category = utf8proc_category(letter);
  return (letter >= '\t' && letter <= '\r') || letter == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

size_t letter_before(std::string_view text, size_t place) {
  size_t previous = place == 0 ? 0 : place - 1;
  while (previous > 0 && !starts_a_letter(text[previous])) --previous;
  return previous;
}

bool is_whole_word(std::string_view text, size_t start, size_t end) {
  const size_t previous = letter_before(text, start);
  return !starts_with_word_letter(text.substr(previous, start - previous)) &&
         !starts_with_word_letter(text.substr(end));
}

}  // namespace

void TokenFinder::add(const std::string& pattern, int64_t id, const AddedToken& token) {
  if (pattern.empty()) return;
  patterns_.try_emplace(pattern, Entry{id, pattern.size(), token});
  lengths_.at(static_cast<uint8_t>(pattern[0])).insert(pattern.size());
}

const TokenFinder::Entry* TokenFinder::longest_at(std::string_view text) const {
  for (const size_t length : lengths_.at(static_cast<uint8_t>(text[0]))) {
    const auto found = patterns_.find(text.substr(0, length));
    if (found != patterns_.end()) return &found->second;
  }
  return nullptr;
}

void TokenFinder::split(std::string_view text, std::vector<int64_t>& ids,
                        const std::function<void(std::string_view)>& between) const {
  size_t done = 0;
  for (size_t at = 0; !patterns_.empty() && at < text.size();) {
    const Entry* found = longest_at(text.substr(at));
    size_t start = at;
    at += found == nullptr ? 1 : found->length;
    if (found == nullptr || (found->token.is_single_word && !is_whole_word(text, start, at)))
      continue;
    while (found->token.strips_left && start > done &&
           starts_with_white_space(text.substr(letter_before(text, start))))
      start = letter_before(text, start);
    while (found->token.strips_right && starts_with_white_space(text.substr(at))) {
      do ++at;
      while (at < text.size() && !starts_a_letter(text[at]));
    }
    between(text.substr(done, start - done));
    ids.push_back(found->id);
    done = at;
  }
  between(text.substr(done));
}

}  // namespace stretto::data
