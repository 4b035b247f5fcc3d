#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stretto {

/// Whether the last parts of a dotted `name` are `end`.
inline bool ends_in_part(std::string_view name, std::string_view end) {
  return name == end || (name.ends_with(end) && name[name.size() - end.size() - 1] == '.');
}

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// For a file that must be UTF-8. One in UTF-16 is a UsageError that starts with `origin`.
std::string_view without_byte_order_mark(std::string_view text, std::string_view origin);

/// The finite number that all of `text` spells, whatever the locale: "2e-3", "+1", "50_000".
std::optional<double> parse_number(std::string_view text);

/// What to say after an unknown `name`: the nearest candidate, and more if that one is far.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

/// `text` in quotes, cut short and with control characters escaped, to go into a message.
std::string in_quotes(std::string_view text);
/// `text` with control characters escaped, so that it stays on its line.
std::string on_one_line(std::string_view text);
/// `text` as one word for a POSIX shell.
std::string shell_word(std::string_view text);
/// `text` as the name of one file, which cannot lead into another directory.
std::string as_file_name(std::string_view text);
/// Writes '%', the letters in `also` and every byte that is not printable ASCII as %XX.
std::string percent_encoded(std::string_view text, std::string_view also = "");
std::string percent_decoded(std::string_view text);
/// The first few of `items`, and how many more there are.
std::string first_few(std::vector<std::string> items, std::string_view separator = ", ");

/// The variable's value without space around it, or `otherwise` if that leaves nothing.
std::string environment(const char* name, const std::string& otherwise = "");

}  // namespace stretto
