#include "placeholders.h"

#include <map>
#include <type_traits>

#include "core/check.h"
#include "core/text.h"
#include "timestamp_fields.h"

namespace stretto {
namespace {

struct Placeholder {
  std::string text;
  bool changes_with_time = false;
};

Placeholder placeholder(const std::string& name, const State& state) {
  const Ranks& ranks = state.communicator->ranks();
  std::map<std::string, Placeholder> known{
      {"run_name", {as_file_name(state.run_name)}},
      {"rank", {std::to_string(ranks.rank)}},
      {"local_rank", {std::to_string(ranks.local_rank)}},
      {"node_rank", {std::to_string(ranks.node_rank)}},
      {"world_size", {std::to_string(ranks.world_size)}},
      {"local_world_size", {std::to_string(ranks.local_world_size)}}};
  for_each_field(state.timestamp, [&]<class Number>(const char* field, Number value) {
    known[field] = {
        fmt::format("{:.{}f}", static_cast<double>(value), std::is_integral_v<Number> ? 0 : 3),
        true};
  });
  if (known.contains(lowercase(name))) return known.at(lowercase(name));
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& entry : known) names.push_back(entry.first);
  fail<UsageError>("unknown placeholder {} in a file name; {}", in_quotes("{" + name + "}"),
                   suggestion(name, names));
}

/// From "06" or "06d".
size_t width_of(std::string format) {
  if (format.ends_with('d')) format.pop_back();
  require<UsageError>(format.size() >= 2 && format.size() <= 3 && format[0] == '0' &&
                          format.find_first_not_of("0123456789") == std::string::npos,
                      "a placeholder can only be padded with zeros, as in {{batch:06}}, not as {}",
                      in_quotes(format));
  return std::stoul(format);
}

std::string substitute(const std::string& pattern, const State& state, bool as_glob) {
  std::string result;
  const auto add = [&](std::string_view text) {
    for (const char letter : text) {
      if (as_glob && std::string_view(R"(*?[\()").find(letter) != std::string_view::npos)
        result += '\\';
      result += letter;
    }
  };
  for (size_t at = 0; at < pattern.size();) {
    const size_t open = pattern.find('{', at);
    add(std::string_view(pattern).substr(at, open - at));
    if (open == std::string::npos) break;
    const size_t close = pattern.find('}', open);
    require<UsageError>(close != std::string::npos,
                        "the file name {} has a brace that is not closed", in_quotes(pattern));
    const std::vector<std::string> parts = split(pattern.substr(open + 1, close - open - 1), ':');
    const auto [text, changes_with_time] = placeholder(parts[0], state);
    if (as_glob && changes_with_time) {
      result += text.find('.') == std::string::npos ? "+([0-9])" : "+([0-9.])";
    } else {
      add(fmt::format("{:0>{}}", text, parts.size() > 1 ? width_of(parts[1]) : 0));
    }
    at = close + 1;
  }
  return result;
}

}  // namespace

std::string fill_placeholders(const std::string& pattern, const State& state) {
  return substitute(pattern, state, false);
}
std::string glob_for(const std::string& pattern, const State& state) {
  return substitute(pattern, state, true);
}

}  // namespace stretto
