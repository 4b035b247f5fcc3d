#include <algorithm>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <tuple>

#include "support/check.h"
#include "support/text.h"
#include "text/records.h"

namespace stretto::data {
namespace {

/// Returns whether to go on.
using VisitObject = std::function<bool(const nlohmann::json& object, int64_t line)>;

/// Each is dropped once it has been visited.
void for_each_in_list(TextReader& reader, const std::string& file, const VisitObject& visit) {
  using Event = nlohmann::json::parse_event_t;
  struct Enough : std::exception {};
  int64_t line = 0;
  const auto take = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth != 1) return true;
    if (event == Event::object_start) {
      line = reader.line();
      return true;
    }
    require<UsageError>(event == Event::object_end,
                        "{}:{}: the list must hold an object for each text", file, reader.line());
    if (!visit(parsed, line)) throw Enough();
    return false;
  };
  std::istream stream(&reader);
  try {
    std::ignore = nlohmann::json::parse(stream, take);
  } catch (const Enough&) {
    return;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    const size_t start = reason.find(" - ");
    fail<UsageError>("{}:{}: this is not valid JSON: {}", file, reader.line(),
                     on_one_line(reason.substr(start == std::string::npos ? 0 : start + 3, 160)));
  }
}

void for_each_object(const std::filesystem::path& file, const TextEncoding& encoding,
                     const VisitObject& visit) {
  TextReader reader(file, encoding);
  while (reader.sgetc() == ' ' || reader.sgetc() == '\t' || reader.sgetc() == '\n') reader.sbumpc();
  if (reader.sgetc() == '[') return for_each_in_list(reader, file.string(), visit);
  std::string line;
  for (int64_t number = reader.line(); reader.next_line(line); ++number) {
    line = cell_trimmed(line);
    if (line.empty()) continue;
    const auto object = nlohmann::json::parse(line, nullptr, false);
    require<UsageError>(object.is_object(),
                        "{}:{}: this is not a valid JSON object; the file must be a list of "
                        "objects, or have a whole one on each line",
                        file.string(), number);
    if (!visit(object, number)) return;
  }
}

std::string text_of_value(const nlohmann::json& value, const std::string& key) {
  require<UsageError>(value.is_primitive(), "{} is {}, not text or a number", in_quotes(key),
                      value.is_array() ? "a list" : "an object");
  if (value.is_null()) return {};
  if (value.is_string()) return cell_trimmed(value.get_ref<const std::string&>());
  // A table library writes whole numbers so, if their column has a gap.
  const double number = value.is_number_float() ? value.get<double>() : 0.5;
  return number == std::round(number) ? fmt::format("{:.0f}", number) : value.dump();
}

std::vector<std::string> keys_of(const nlohmann::json& object) {
  std::vector<std::string> keys;
  keys.reserve(object.size());
  for (const auto& [key, value] : object.items()) keys.push_back(key);
  return keys;
}

/// An object may lack its label, as exports leave out what is null.
ColumnPlaces places_among(const std::vector<std::string>& keys, const TextColumns& columns) {
  ColumnPlaces places(keys, columns);
  if (!places.lacks_only_label) require<UsageError>(places.fault.empty(), "{}", places.fault);
  return places;
}

class ObjectReader {
 public:
  ObjectReader(std::string file, TextColumns columns)
      : file_(std::move(file)), columns_(std::move(columns)), places_(keys_, columns_) {}

  Text text_of(const nlohmann::json& object, int64_t line) try {
    if (std::vector<std::string> keys = keys_of(object); keys != keys_ || keys.empty()) {
      keys_ = std::move(keys);
      places_ = places_among(keys_, columns_);
    }
    const auto value_at = [&](std::optional<size_t> place) {
      return place ? text_of_value(object[keys_[*place]], keys_[*place]) : "";
    };
    require<UsageError>(!places_.label || !object[keys_[places_.label.value_or(0)]].is_array(),
                        "the label is a list, and training with several labels for one sample is "
                        "not supported yet; keep one for each");
    return {value_at(places_.text), value_at(places_.pair), value_at(places_.label)};
  } catch (const UsageError& error) {
    fail<UsageError>("{}:{}: {}", file_, line, error.what());
  }

  /// Of the last object.
  const std::string& fault() const { return places_.fault; }
  std::string describe() const { return places_.describe(keys_); }

 private:
  std::string file_;
  TextColumns columns_;
  std::vector<std::string> keys_;
  ColumnPlaces places_;
};

}  // namespace

RecordSource json_records(const std::filesystem::path& file, const TextEncoding& encoding,
                          const TextColumns& columns) {
  ObjectReader first(file.string(), columns);
  std::string fault;
  std::string description;
  for_each_object(file, encoding, [&](const nlohmann::json& object, int64_t line) {
    first.text_of(object, line);
    if (fault.empty()) fault = fmt::format("{}:{}: {}", file.string(), line, first.fault());
    if (first.fault().empty()) description = first.describe();
    return description.empty();
  });
  require<UsageError>(!description.empty() || fault.empty(), "{}", fault);
  return {[=](const RecordSource::Visit& visit) {
            ObjectReader reader(file.string(), columns);
            for_each_object(file, encoding, [&](const nlohmann::json& object, int64_t line) {
              visit(reader.text_of(object, line), line);
              return true;
            });
          },
          description};
}

}  // namespace stretto::data
