#include "stretto/core/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/check.h"
#include "core/text.h"

namespace stretto {

bool Range::contains(double value) const {
  return (includes_low ? value >= low : value > low) &&
         (includes_high ? value <= high : value < high);
}

std::string to_string(const Range& range) {
  if (std::isinf(range.low) && std::isinf(range.high)) return "";
  if (std::isinf(range.high)) {
    return fmt::format("{} {}", range.includes_low ? "at least" : "greater than", range.low);
  }
  return fmt::format("in {}{}, {}{}", range.includes_low ? '[' : '(', range.low, range.high,
                     range.includes_high ? ']' : ')');
}

std::string to_string(const std::vector<TimeUnit>& units) {
  std::string text;
  for (const TimeUnit& unit : units) {
    text += text.empty() ? "in " : &unit == &units.back() ? " or " : ", ";
    text += to_string(unit);
  }
  return text;
}

CountOrAuto::CountOrAuto(const char* text) {
  if (lowercase(trimmed(text)) == "auto") return;
  require<UsageError>(parse_number(text).has_value(), "expected a whole number or auto, not {}",
                      in_quotes(text));
  Option::parse(text, count_.emplace());
}

void Option::parse(const std::string& text, bool& value) {
  const std::string word = lowercase(trimmed(text));
  value = word == "true" || word == "yes" || word == "on";
  require<UsageError>(value || word == "false" || word == "no" || word == "off",
                      "expected true or false, not {}", in_quotes(text));
}

void Option::parse(const std::string& text, int64_t& value) {
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error == std::errc() && end == last) return;
  const std::optional<double> number = parse_number(text);  // For spellings such as 1e3.
  if (!number || *number != std::trunc(*number)) {
    fail<UsageError>("expected a whole number, not {}", in_quotes(text));
  }
  require<UsageError>(std::abs(*number) <= 0x1p53, "{} is too large", in_quotes(text));
  value = static_cast<int64_t>(*number);
}

void Option::parse(const std::string& text, double& value) {
  const std::optional<double> number = parse_number(text);
  if (!number) fail<UsageError>("expected a number, not {}", in_quotes(text));
  value = *number;
}

std::string Option::print(double value) { return fmt::format("{}", value); }

size_t Option::find_choice(const std::string& text, const Texts& choices) {
  const auto found = std::ranges::find(choices, lowercase(trimmed(text)), lowercase);
  if (found == choices.end()) {
    fail<UsageError>("unknown value {}; {}", in_quotes(text), suggestion(text, choices));
  }
  return found - choices.begin();
}

void Option::expect_count(const Texts& texts, size_t count) {
  require<UsageError>(texts.size() == count, "expected {} value{}, not {}", count,
                      count == 1 ? "" : "s", texts.size());
}

void Option::set(const std::vector<std::string>& texts) const {
  Texts respelled = texts;
  for (std::string& text : respelled) {
    const auto other = rules_.spellings.find(lowercase(trimmed(text)));
    if (other != rules_.spellings.end()) text = other->second;
  }
  set_(respelled);
  check();
}

void Option::check() const {
  if (kind_ == Kind::boolean || kind_ == Kind::text || kind_ == Kind::choice) return;
  for (const std::string& text : get()) {
    if (text == "auto") continue;
    const std::optional<double> value =
        kind_ == Kind::time ? Time(text).value() : parse_number(text);
    if (!value) fail<UsageError>("must be finite, not {}", text);
    if (!rules_.range.contains(*value)) {
      fail<UsageError>("must be {}, not {}", to_string(rules_.range), text);
    }
    if (kind_ == Kind::time && !rules_.units.empty()) {
      require<UsageError>(std::ranges::count(rules_.units, Time(text).unit()) > 0,
                          "must be {}, not {}", to_string(rules_.units), text);
    }
  }
}

void check_options(std::string_view component, const std::vector<Option>& options) {
  for (const Option& option : options) {
    try {
      option.check();
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {} {}", component, option.name(), error.what());
    }
  }
}

}  // namespace stretto
