#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/check.h"
#include "support/text.h"
#include "text/records.h"

// The formats with a text on each line: plain text and JSON Lines.
namespace stretto::data {
namespace {

/// A record of `read(line)` for each that is not blank.
template <class Read>
TextRecords records_by_line(std::string_view content, const std::string& file, const Read& read) {
  const auto shared_name = std::make_shared<const std::string>(file);
  TextRecords records;
  for (int64_t number = 1; !content.empty(); ++number) {
    const size_t length = std::min(content.find('\n'), content.size());
    const std::string line = cell_trimmed(content.substr(0, length));
    content.remove_prefix(std::min(length + 1, content.size()));
    try {
      if (!line.empty()) records.push_back({read(line), shared_name, number});
    } catch (const UsageError& error) {
      fail<UsageError>("{}:{}: {}", file, number, error.what());
    }
  }
  return records;
}

std::string text_of_value(const nlohmann::json& value, const std::string& key) {
  require<UsageError>(value.is_primitive(), "{} is {}, not text or a number", in_quotes(key),
                      value.is_array() ? "a list" : "an object");
  if (value.is_null()) return {};
  if (value.is_string()) return cell_trimmed(value.get<std::string>());
  // A table library writes whole numbers so, if their column has a gap.
  const double number = value.is_number_float() ? value.get<double>() : 0.5;
  return number == std::round(number) ? fmt::format("{:.0f}", number) : value.dump();
}

Text text_of_object(const std::string& line, const TextColumns& columns) {
  const auto object = nlohmann::json::parse(line, nullptr, false);
  require<UsageError>(object.is_object(), "{}; JSON Lines has one whole object on each line",
                      line.starts_with('[') ? "this is a list" : "this is not a valid JSON object");
  std::vector<std::string> keys;
  for (const auto& [key, value] : object.items()) keys.push_back(key);
  const ColumnPlaces places(keys, columns);
  require<UsageError>(places.fault.empty(), "{}", places.fault);
  const auto value_at = [&](std::optional<size_t> place) {
    return place ? text_of_value(object[keys[*place]], keys[*place]) : "";
  };
  return {value_at(places.text), value_at(places.pair), value_at(places.label)};
}

}  // namespace

TextRecords plain_records(std::string_view content, const std::string& file) {
  return records_by_line(content, file, [](const std::string& line) {
    return Text{.text = line, .is_running = true};
  });
}

TextRecords json_records(std::string_view content, const std::string& file,
                         const TextColumns& columns) {
  return records_by_line(content, file,
                         [&](const std::string& line) { return text_of_object(line, columns); });
}

}  // namespace stretto::data
