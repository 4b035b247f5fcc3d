#include "text/added_tokens.h"

#include <utf8proc.h>

#include "text/words.h"

namespace stretto::data {
namespace {

/// As \w in a regular expression.
bool starts_with_word_letter(std::string_view text) {
  int32_t letter = 0;
  if (text.empty()) return false;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &letter);
  const utf8proc_category_t category = utf8proc_category(letter);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

bool is_whole_word(std::string_view text, size_t start, size_t end) {
  size_t previous = start == 0 ? 0 : start - 1;
  while (previous > 0 && !starts_a_letter(text[previous])) --previous;
  return !starts_with_word_letter(text.substr(previous, start - previous)) &&
         !starts_with_word_letter(text.substr(end));
}

}  // namespace

void TokenFinder::add(const std::string& pattern, int64_t id, bool is_single_word) {
  if (pattern.empty()) return;
  patterns_.try_emplace(pattern, Pattern{id, is_single_word});
  lengths_.at(static_cast<uint8_t>(pattern[0])).insert(pattern.size());
}

void TokenFinder::split(std::string_view text, std::vector<int64_t>& ids,
                        const std::function<void(std::string_view)>& between) const {
  size_t done = 0;
  for (size_t at = 0; !patterns_.empty() && at < text.size();) {
    auto found = patterns_.end();
    for (const size_t length : lengths_.at(static_cast<uint8_t>(text[at]))) {
      found = patterns_.find(text.substr(at, length));
      if (found != patterns_.end()) break;
    }
    const size_t start = at;
    at += found == patterns_.end() ? 1 : found->first.size();
    if (found == patterns_.end() ||
        (found->second.is_single_word && !is_whole_word(text, start, at)))
      continue;
    between(text.substr(done, start - done));
    ids.push_back(found->second.id);
    done = at;
  }
  between(text.substr(done));
}

}  // namespace stretto::data
