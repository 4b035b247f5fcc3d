#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stretto {

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// The finite number that all of `text` spells, whatever the locale: "2e-3", "+1", "50_000".
std::optional<double> parse_number(std::string_view text);

/// What to say after an unknown `name`: the nearest candidate, and all of them if that one is far.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

/// `text` in quotes, cut short and with control characters escaped, to go into a message.
std::string in_quotes(std::string_view text);

}  // namespace stretto
