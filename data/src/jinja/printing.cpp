#include "jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "jinja/strings.h"

namespace stretto::data::jinja {
namespace {

std::string python_number(double number) {
  const std::string text = fmt::to_string(number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// `escape` gives the spelling of a letter that has no short one, or nothing if it stays.
template <class Escape>
std::string in_marks(std::string_view text, char mark, std::string_view short_ones,
                     const Escape& escape) {
  constexpr std::string_view escaped = "\\\n\r\t\b\f";
  std::string result(1, mark);
  for (const std::string_view letter : letters_of(text)) {
    const size_t place = escaped.substr(0, short_ones.size()).find(letter[0]);
    if (letter[0] == mark || place != std::string_view::npos) {
      result += {'\\', letter[0] == mark ? mark : short_ones[place]};
    } else {
      result += escape(code_of(letter)).value_or(std::string(letter));
    }
  }
  return result + mark;
}

std::string python_string(const std::string& text) {
  const bool prefers_double =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  return in_marks(
      text, prefers_double ? '"' : '\'', "\\nrt", [](int32_t code) -> std::optional<std::string> {
        const utf8proc_category_t category = utf8proc_category(code);
        if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS))
          return std::nullopt;
        return code <= 0xFF     ? fmt::format("\\x{:02x}", code)
               : code <= 0xFFFF ? fmt::format("\\u{:04x}", code)
                                : fmt::format("\\U{:08x}", code);
      });
}

std::string json_string(const std::string& text, bool ensure_ascii) {
  return in_marks(text, '"', "\\nrtbf", [=](int32_t code) -> std::optional<std::string> {
    if (code >= ' ' && (code < 0x7F || !ensure_ascii)) return std::nullopt;
    if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (code - 0x10000) / 0x400,
                       0xDC00 + code % 0x400);
  });
}

std::string python_repr(const Value& value) {
  if (value.text() != nullptr) return python_string(*value.text());
  return value.is_defined() ? to_text(value) : "Undefined";
}

void write_json(const Value& value, const JsonStyle& style, int depth, std::string& text) {
  const auto write_all = [&](const auto& parts, const char* brackets, const auto& write) {
    const auto start_line = [&](int level) {
      for (int i = -1; style.indent && !parts.empty() && i < level; ++i)
        text += i < 0 ? "\n" : *style.indent;
    };
    text += brackets[0];
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i > 0) text += style.item_separator;
      start_line(depth + 1);
      write(parts[i]);
      check_weight(static_cast<double>(text.size()));
    }
    start_line(depth);
    text += brackets[1];
  };
  if (value.items() != nullptr) {
    write_all(*value.items(), "[]",
              [&](const Value& item) { write_json(item, style, depth + 1, text); });
  } else if (value.entries() != nullptr) {
    Entries entries = *value.entries();
    if (style.sort_keys)
      std::ranges::stable_sort(entries,
                               [](const auto& a, const auto& b) { return a.first < b.first; });
    write_all(entries, "{}", [&](const auto& entry) {
      const Value& key = entry.first;
      text +=
          json_string(key.text() != nullptr ? *key.text() : to_json(key, {}), style.ensure_ascii);
      text += style.key_separator;
      write_json(entry.second, style, depth + 1, text);
    });
  } else if (value.text() != nullptr) {
    text += json_string(*value.text(), style.ensure_ascii);
  } else if (value.is_none() || value.get_if<bool>() != nullptr) {
    text += value.is_none() ? "null" : value.is_true() ? "true" : "false";
  } else if (value.number()) {
    text += to_text(value);
  } else {
    value.refuse("be written as JSON");
  }
}

}  // namespace

std::string to_text(const Value& value) {
  if (value.text() != nullptr) return *value.text();
  if (!value.is_defined()) return "";
  if (value.is_none()) return "None";
  if (const auto* flag = value.get_if<bool>()) return *flag ? "True" : "False";
  if (const auto* whole = value.get_if<int64_t>()) return fmt::to_string(*whole);
  if (const auto* real = value.get_if<double>()) return python_number(*real);
  std::string text;
  if (value.entries() != nullptr) {
    for (const auto& [key, part] : *value.entries())
      text +=
          fmt::format("{}{}: {}", text.empty() ? "" : ", ", python_repr(key), python_repr(part));
    return fmt::format("{{{}}}", text);
  }
  if (value.items() == nullptr) value.refuse("be printed");
  for (const Value& item : *value.items())
    text.append(text.empty() ? "" : ", ").append(python_repr(item));
  return value.is_tuple() ? fmt::format("({}{})", text, value.length() == 1 ? "," : "")
                          : fmt::format("[{}]", text);
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string text;
  write_json(value, style, 0, text);
  return text;
}

}  // namespace stretto::data::jinja
