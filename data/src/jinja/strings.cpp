#include "jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "jinja/printing.h"

namespace stretto::data::jinja {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool is_python_space(std::string_view letter) {
  const int32_t code = code_of(letter);
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= 0x1F) || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/// `is_upper` is told whether a letter is the first, and whether it follows one that has a case.
std::string with_case(std::string_view text, bool (*is_upper)(bool is_first, bool is_within)) {
  std::string result;
  bool is_within = false;
  for (const std::string_view letter : letters_of(text)) {
    const int32_t code = code_of(letter);
    append_utf8(
        is_upper(result.empty(), is_within) ? utf8proc_toupper(code) : utf8proc_tolower(code),
        result);
    if (letter.ends_with(text_mark)) result += text_mark;
    is_within = utf8proc_toupper(code) != utf8proc_tolower(code);
  }
  return result;
}

Items split_at_spaces(std::string_view text, int64_t most) {
  Items parts;
  size_t start = nowhere;
  for (const std::string_view letter : letters_of(text)) {
    const auto at = static_cast<size_t>(letter.data() - text.data());
    if (!is_python_space(letter)) {
      start = std::min(start, at);
    } else if (start != nowhere && std::ssize(parts) != most) {
      parts.emplace_back(text.substr(start, at - start));
      start = nowhere;
    }
  }
  if (start != nowhere) parts.emplace_back(text.substr(start));
  return parts;
}

/// At the first `most` separators, or at all if that is negative.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separator,
                                       int64_t most) {
  require(!separator.empty(), "a separator is empty");
  std::vector<std::string_view> parts;
  for (size_t at = 0; std::ssize(parts) != most && (at = find_text(text, separator)) != nowhere;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
    check_weight(static_cast<double>(parts.size() * sizeof(Value)));
  }
  parts.push_back(text);
  return parts;
}

std::string backwards(std::string_view text) { return {text.rbegin(), text.rend()}; }

Value split_text(const std::string& text, const Arguments& arguments, bool from_right) {
  const Value separator = arguments.get(0, "sep", nullptr);
  const int64_t most = arguments.get(1, "maxsplit", int64_t{-1}).as_integer();
  if (separator.is_none() && (!from_right || most < 0)) return split_at_spaces(text, most);
  Items parts;
  if (from_right) {
    const std::string turned = backwards(text);
    for (const std::string_view part : split_at(turned, backwards(separator.as_text()), most))
      parts.emplace_back(backwards(part));
    std::ranges::reverse(parts);
  } else {
    for (const std::string_view part : split_at(text, separator.as_text(), most))
      parts.emplace_back(part);
  }
  return parts;
}

template <class Parts, class Text>
std::string joined_by(std::string_view separator, const Parts& parts, const Text& text_of) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    result.append(i > 0 ? separator : "").append(text_of(parts[i]));
    check_weight(static_cast<double>(result.size()));
  }
  return result;
}

bool has_affix(const std::string& text, const Value& affixes, bool is_prefix) {
  return std::ranges::any_of(
      affixes.is_tuple() ? affixes.elements() : Items{affixes}, [&](const Value& affix) {
        return is_prefix ? text.starts_with(affix.as_text()) : text.ends_with(affix.as_text());
      });
}

/// Only with empty braces.
std::string formatted(const std::string& text, const Items& values) {
  const std::vector<std::string_view> parts = split_at(text, "{}", -1);
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    require(parts[i].find_first_of("{}") == nowhere && i <= values.size(),
            "format is supported only with one argument for each pair of empty braces");
    result.append(i > 0 ? to_text(values[i - 1]) : "").append(parts[i]);
  }
  return result;
}

}  // namespace

int32_t code_of(std::string_view letter) {
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(letter.data()), std::ssize(letter), &code);
  return code >= 0 ? code : 0xFFFD;
}

std::string_view stripped(std::string_view text, bool left, bool right, const Value& which) {
  std::set<std::string_view> chosen;
  if (which.text() != nullptr) {
    for (const std::string_view letter : letters_of(*which.text())) chosen.insert(letter);
  }
  const auto goes = [&](std::string_view letter) {
    return which.text() != nullptr ? chosen.contains(letter) : is_python_space(letter);
  };
  const std::vector<std::string_view> letters = letters_of(text);
  size_t first = 0;
  for (; left && first < letters.size() && goes(letters[first]); ++first)
    text.remove_prefix(letters[first].size());
  for (size_t end = letters.size(); right && end > first && goes(letters[end - 1]); --end)
    text.remove_suffix(letters[end - 1].size());
  return text;
}

Value call_string_method(const std::string& text, const std::string& name,
                         const Arguments& arguments) {
  const Value first = arguments.get(0, "");
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return stripped(text, name != "rstrip", name != "lstrip", first);
  if (name == "split" || name == "rsplit") return split_text(text, arguments, name == "rsplit");
  if (name == "format") return formatted(text, arguments.positional);
  if (name == "replace") {
    const int64_t most = arguments.get(2, "count", int64_t{-1}).as_integer();
    return joined_by(arguments.get(1, "new").as_text(), split_at(text, first.as_text(), most),
                     std::identity());
  }
  require(arguments.positional.size() <= 1, "the method {} is not supported with {} arguments",
          in_quotes(name), arguments.positional.size());
  if (name == "startswith" || name == "endswith")
    return has_affix(text, first, name == "startswith");
  if (name == "upper") return with_case(text, [](bool, bool) { return true; });
  if (name == "lower") return with_case(text, [](bool, bool) { return false; });
  if (name == "capitalize") return with_case(text, [](bool is_first, bool) { return is_first; });
  if (name == "title") return with_case(text, [](bool, bool is_within) { return !is_within; });
  if (name == "join") return joined_by(text, first.elements(), std::mem_fn(&Value::as_text));
  if (name == "count") return int64_t{std::ssize(split_at(text, first.as_text(), -1)) - 1};
  if (name == "find") {
    const size_t at = find_text(text, first.as_text());
    return at == nowhere ? int64_t{-1} : Value(text.substr(0, at)).length();
  }
  fail("the method {} of strings is not supported", in_quotes(name));
}

}  // namespace stretto::data::jinja
