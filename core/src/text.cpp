#include "core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "core/check.h"

namespace stretto {
namespace {

constexpr size_t longest_quotation = 120;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string_view without_byte_order_mark(std::string_view text, std::string_view origin) {
  require<UsageError>(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
                      "{} is in UTF-16; save it as UTF-8", origin);
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i > 0 ? separator : "").append(parts[i]);
  return text;
}

std::optional<double> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string digits(text);
  std::erase(digits, '_');
  double value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "there are none";
  const std::string wanted = lowercase(name.substr(0, longest_quotation));
  const auto cost = [&](const std::string& candidate) {
    // An abbreviation is nearer than its many missing letters suggest.
    const bool abbreviates = wanted.size() >= 3 && candidate.find(wanted) != std::string::npos;
    const size_t distance = edit_distance(wanted, candidate);
    // A last word, as "fp16" is of "amp_fp16", is nearer than any slip.
    if (candidate.ends_with("_" + wanted) || candidate.ends_with("." + wanted))
      return std::pair<size_t, size_t>(0, 0);
    return std::pair(abbreviates ? std::min<size_t>(distance, 2) : distance, distance);
  };
  const std::string& best = *std::ranges::min_element(candidates, {}, cost);
  if (cost(best).second <= 1 + wanted.size() / 4) return fmt::format("did you mean '{}'?", best);
  constexpr size_t longest_list = 400;
  if (join(candidates).size() <= longest_list)
    return fmt::format("the nearest is '{}', of: {}", best, join(candidates));
  std::vector<std::string> nearest = candidates;
  std::ranges::stable_sort(nearest, {}, cost);
  nearest.resize(std::min<size_t>(nearest.size(), 5));
  return fmt::format("the nearest of the {} are {}", candidates.size(), join(nearest));
}

std::string in_quotes(std::string_view text) {
  return fmt::format("'{}{}'", on_one_line(text.substr(0, longest_quotation)),
                     text.size() > longest_quotation ? "..." : "");
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    line += code < ' ' || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return line;
}

std::string shell_word(std::string_view text) {
  return fmt::format("'{}'", join(split(text, '\''), R"('\'')"));
}

std::string as_file_name(std::string_view text) {
  constexpr size_t longest = 200;
  std::string name(text.substr(0, longest));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter == '/' || letter < ' '; }, '_');
  if (name.starts_with('.')) name[0] = '_';
  return name;
}

std::string first_few(std::vector<std::string> items, std::string_view separator) {
  constexpr size_t shown = 20;
  if (const size_t count = items.size(); count > shown) {
    items.resize(shown);
    items.push_back(fmt::format("and {} more", count - shown));
  }
  return join(items, separator);
}

std::string environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || trimmed(value).empty() ? otherwise : std::string(trimmed(value));
}

std::string percent_encoded(std::string_view text, std::string_view also) {
  std::string encoded;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= ' ' && code < 0x7F && letter != '%' &&
        also.find(letter) == std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += fmt::format("%{:02X}", code);
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char code = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(code) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

}  // namespace stretto
