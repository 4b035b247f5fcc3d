#include <algorithm>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/check.h"
#include "core/text.h"
#include "text/records.h"

namespace stretto::data {
namespace {

/// Python writes a missing value as NaN, which JSON lacks. This passes it on as null.
class WithoutNan : public std::streambuf {
 public:
  explicit WithoutNan(std::streambuf& source) : source_(source) {}

 private:
  int_type underflow() override {
    const int_type letter = source_.sbumpc();
    if (letter == traits_type::eof()) return letter;
    given_.assign(1, traits_type::to_char_type(letter));
    if (!is_in_string_ && letter == 'N' && source_.sbumpc() == 'a' && source_.sbumpc() == 'N')
      given_ = "null";
    if (letter == '"' && !is_escaped_) is_in_string_ = !is_in_string_;
    is_escaped_ = letter == '\\' && !is_escaped_;
    setg(given_.data(), given_.data(), given_.data() + given_.size());
    return traits_type::to_int_type(given_[0]);
  }

  std::streambuf& source_;
  std::string given_;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

nlohmann::json parse_from(std::streambuf& source,
                          const nlohmann::json::parser_callback_t& callback) {
  WithoutNan mended(source);
  std::istream stream(&mended);
  return nlohmann::json::parse(stream, callback);
}

/// Without the library's own count of lines.
std::string reason_of(const nlohmann::json::exception& error) {
  const std::string_view reason = error.what();
  const size_t start = reason.find(" - ");
  return on_one_line(reason.substr(start == std::string::npos ? 0 : start + 3, 160));
}

nlohmann::json object_on_line(const std::string& line, const std::filesystem::path& file,
                              int64_t number) {
  std::string reason = "it is another kind of value";
  try {
    std::stringbuf source(line);
    nlohmann::json object = line.find("NaN") == std::string::npos ? nlohmann::json::parse(line)
                                                                  : parse_from(source, nullptr);
    if (object.is_object()) return object;
  } catch (const nlohmann::json::exception& error) {
    reason = reason_of(error);
  }
  fail<UsageError>(
      "{}:{}: this is not a valid JSON object ({}); the file must be a list of objects, or have a "
      "whole one on each line",
      file.string(), number, reason);
}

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
  try {
    parse_from(reader, take);
  } catch (const Enough&) {
    return;
  } catch (const nlohmann::json::exception& error) {
    fail<UsageError>("{}:{}: this is not valid JSON: {}", file, reader.line(), reason_of(error));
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

void for_each_object(const std::filesystem::path& file, const TextEncoding& encoding,
                     const VisitObject& visit) {
  TextReader reader(file, encoding);
  while (reader.sgetc() == ' ' || reader.sgetc() == '\t' || reader.sgetc() == '\n') reader.sbumpc();
  if (reader.sgetc() == '[') return for_each_in_list(reader, file.string(), visit);
  std::string line;
  for (int64_t number = reader.line(); reader.next_line(line); ++number) {
    line = cell_trimmed(line);
    if (!line.empty() && !visit(object_on_line(line, file, number), number)) return;
  }
}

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
