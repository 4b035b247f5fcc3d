#include "bpe/pattern.h"

#include <oniguruma.h>

#include <array>
#include <mutex>
#include <string>

#include "core/check.h"
#include "core/text.h"
#include "text/words.h"

namespace stretto::data {
namespace {

const OnigUChar* as_onig_bytes(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::string onig_message(int code, OnigErrorInfo* details = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  return {text.begin(), text.begin() + onig_error_code_to_str(text.data(), code, details)};
}

}  // namespace

Pattern::Pattern(std::string_view source, bool is_literal) {
  static std::mutex mutex;  // Oniguruma makes its tables as it first needs them.
  const std::scoped_lock lock(mutex);
  OnigEncoding encoding = ONIG_ENCODING_UTF8;
  onig_initialize(&encoding, 1);
  OnigRegex regex = nullptr;
  OnigErrorInfo details{};
  const int code = onig_new(&regex, as_onig_bytes(source), as_onig_bytes(source) + source.size(),
                            ONIG_OPTION_NONE, encoding,
                            is_literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_ONIGURUMA, &details);
  if (code != ONIG_NORMAL)
    fail<UsageError>("the pattern {} is wrong: {}", in_quotes(source),
                     on_one_line(onig_message(code, &details)));
  regex_.reset(regex, onig_free);
}

std::vector<std::string_view> Pattern::matches_in(std::string_view text) const {
  require(text.size() <= INT32_MAX, "a text of {} bytes is too long to tokenize", text.size());
  const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
      onig_region_new(), [](OnigRegion* made) { onig_region_free(made, 1); });
  const OnigUChar* begin = as_onig_bytes(text);
  const OnigUChar* end = begin + text.size();
  std::vector<std::string_view> matches;
  for (size_t at = 0; at < text.size();) {
    const int found =
        onig_search(regex_.get(), begin, end, begin + at, end, region.get(), ONIG_OPTION_NONE);
    if (found == ONIG_MISMATCH) break;
    if (found < 0) fail("the tokenizer's pattern fails on this text: {}", onig_message(found));
    at = region->end[0];
    if (region->end[0] > region->beg[0]) {
      matches.push_back(text.substr(region->beg[0], at - region->beg[0]));
    } else {
      do ++at;
      while (at < text.size() && !starts_a_letter(text[at]));
    }
  }
  return matches;
}

}  // namespace stretto::data
