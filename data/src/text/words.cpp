#include "text/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <string>

#include "data/text/decoding.h"

namespace stretto::data {
namespace {

using Letters = std::vector<int32_t>;

bool is_in(int32_t letter, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(letter);
  return category >= first && category <= last;
}

bool is_blank(int32_t letter) {
  return letter == '\t' || letter == '\n' || letter == '\r' ||
         is_in(letter, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_invisible(int32_t letter) {
  return letter == 0xFFFD || is_in(letter, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

/// In ASCII, that is all but letters and digits.
bool is_punctuation(int32_t letter) {
  return is_in(letter, UTF8PROC_CATEGORY_PC,
               letter < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

bool is_chinese(int32_t letter) {
  // Extension E starts at 0x2B820, but Hugging Face's fast tokenizer has it so.
  static constexpr std::array<std::array<int32_t, 2>, 7> blocks{{{0x3400, 0x4DBF},
                                                                 {0x4E00, 0x9FFF},
                                                                 {0xF900, 0xFAFF},
                                                                 {0x20000, 0x2A6DF},
                                                                 {0x2A700, 0x2B81F},
                                                                 {0x2B920, 0x2CEAF},
                                                                 {0x2F800, 0x2FA1F}}};
  return letter >= blocks[0][0] && std::ranges::any_of(blocks, [&](const auto& block) {
           return letter >= block[0] && letter <= block[1];
         });
}

/// The canonical decomposition, less its non-spacing marks.
Letters without_accents(const Letters& word) {
  Letters parts;
  for (const int32_t letter : word) {
    std::array<int32_t, 8> room{};
    int boundary = 0;
    const auto count =
        utf8proc_decompose_char(letter, room.data(), room.size(), UTF8PROC_DECOMPOSE, &boundary);
    parts.insert(parts.end(), room.begin(), room.begin() + count);
  }
  const auto rank = [](int32_t letter) { return utf8proc_get_property(letter)->combining_class; };
  for (auto run = parts.begin(); run != parts.end();) {
    const auto end = std::ranges::find(run, parts.end(), 0, rank);
    std::ranges::stable_sort(run, end, {}, rank);
    run = end == run ? end + 1 : end;
  }
  std::erase_if(parts,
                [](int32_t letter) { return utf8proc_category(letter) == UTF8PROC_CATEGORY_MN; });
  return parts;
}

}  // namespace

BertNormalizer::BertNormalizer(const WordPieceOptions& options, bool lowers_by_default)
    : lowers(options.do_lower_case.value_or(lowers_by_default)),
      strips_accents(options.strip_accents.value_or(lowers)),
      separates_chinese(options.tokenize_chinese_chars.value_or(true)) {}

std::string BertNormalizer::normalized(std::string_view text) const {
  Letters run;  // Since the last blank.
  std::string result;
  result.reserve(text.size());
  const auto end_run = [&](std::string_view gap) {
    if (strips_accents && !run.empty() && std::ranges::max(run) >= 0x80) run = without_accents(run);
    for (const int32_t letter : run) {
      append_utf8(lowers ? utf8proc_tolower(letter) : letter, result);
      if (lowers && letter == U'İ') append_utf8(0x307, result);  // Its lower case keeps the dot.
    }
    result += gap;
    run.clear();
  };

  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (int64_t at = 0; at < std::ssize(text);) {
    int32_t letter = 0;
    at += utf8proc_iterate(bytes + at, std::ssize(text) - at, &letter);
    if (is_blank(letter)) {
      end_run(" ");
    } else if (separates_chinese && is_chinese(letter)) {
      end_run(" ");
      run.push_back(letter);
      end_run(" ");
    } else if (!is_invisible(letter)) {
      run.push_back(letter);
    }
  }
  end_run("");
  return result;
}

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  int64_t start = 0;
  for (int64_t at = 0; at < std::ssize(text);) {
    int32_t letter = 0;
    const int64_t next = at + utf8proc_iterate(bytes + at, std::ssize(text) - at, &letter);
    if (letter == ' ' || is_punctuation(letter)) {
      if (at > start) visit(text.substr(start, at - start));
      if (letter != ' ') visit(text.substr(at, next - at));
      start = next;
    }
    at = next;
  }
  if (start < std::ssize(text)) visit(text.substr(start));
}

}  // namespace stretto::data
