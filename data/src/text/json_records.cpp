#include <algorithm>
#include <cmath>
#include <istream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/check.h"
#include "core/text.h"
#include "text/label_kinds.h"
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
    const auto value_at = [&](size_t place, bool may_be_list) {
      const nlohmann::json& value = object[keys_[place]];
      if (!value.is_array() || !may_be_list) return text_of_value(value, keys_[place]);
      std::vector<std::string> items;
      for (const nlohmann::json& item : value) items.push_back(text_of_value(item, keys_[place]));
      return marked_list(items);
    };
    const auto label_at = [&](size_t place) {
      if (object[keys_[place]].is_array() && columns_.label_kind == LabelKind::one_class) {
        throw OtherLabels(LabelKind::classes,
                          fmt::format("{}:{}: the label is a list, as for the task multi_label; "
                                      "choose that task, or keep one label for each sample",
                                      file_, line));
      }
      return value_at(place, !places_.has_label_columns);
    };
    // Without its key, a label is missing, which an empty list of classes is not.
    const bool is_missing = columns_.label_kind == LabelKind::classes &&
                            !places_.has_label_columns &&
                            (places_.labels.empty() || object[keys_[places_.labels[0]]].is_null());
    return {value_at(places_.text, columns_.label_kind == LabelKind::tags),
            places_.pair ? value_at(*places_.pair, false) : "",
            is_missing ? "null" : places_.label_of(label_at)};
  } catch (const OtherLabels&) {
    throw;
  } catch (const UsageError& error) {
    fail<UsageError>("{}:{}: {}", file_, line, error.what());
  }

  WholeRow record_of(const nlohmann::json& object, int64_t line) try {
    WholeRow record{text_of(object, line), line};
    for (size_t i = 0; i < keys_.size(); ++i) {
      const nlohmann::json& value = object[keys_[i]];
      if (places_.is_used(i) && !columns_.names_images) continue;
      record.cells.emplace_back(keys_[i], value.is_string() ? value.get<std::string>()
                                          : value.is_null() ? ""
                                                            : value.dump());
    }
    return record;
  } catch (const UsageError& error) {
    keys_.clear();
    return {.line = line, .fault = error.what()};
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
                     const VisitObject& visit, const VisitRow& on_fault) {
  TextReader reader(file, encoding);
  while (reader.sgetc() == ' ' || reader.sgetc() == '\t' || reader.sgetc() == '\n') reader.sbumpc();
  if (reader.sgetc() == '[') return for_each_in_list(reader, file.string(), visit);
  std::string line;
  for (int64_t number = reader.line(); reader.next_line(line); ++number) {
    line = cell_trimmed(line);
    if (line.empty()) continue;
    nlohmann::json object;
    try {
      object = object_on_line(line, file, number);
    } catch (const UsageError& error) {
      if (!on_fault) throw;
      on_fault({.line = number, .fault = error.what()});
      continue;
    }
    if (!visit(object, number)) return;
  }
}

RecordSource json_records(const std::filesystem::path& file, const TextEncoding& encoding,
                          const TextColumns& columns) {
  ObjectReader first(file.string(), columns);
  std::string fault;
  std::string description;
  // A bad line before the first good one is left for the reading to report.
  constexpr int64_t most_lines_tried = 100;
  const auto note_fault = [&](const WholeRow& row) {
    if (fault.empty()) fault = row.fault;
    require<UsageError>(row.line < most_lines_tried, "{}", fault);
  };
  const auto probe = [&](const nlohmann::json& object, int64_t line) {
    try {
      first.text_of(object, line);
    } catch (const OtherLabels&) {
      throw;
    } catch (const UsageError& error) {
      first = {file.string(), columns};
      note_fault({.line = line, .fault = error.what()});
      return true;
    }
    if (fault.empty()) fault = fmt::format("{}:{}: {}", file.string(), line, first.fault());
    if (first.fault().empty()) description = first.describe();
    return description.empty();
  };
  for_each_object(file, encoding, probe, note_fault);
  require<UsageError>(!description.empty() || fault.empty(), "{}", fault);
  return {[=](const RecordSource::Visit& visit) {
            ObjectReader reader(file.string(), columns);
            for_each_object(file, encoding, [&](const nlohmann::json& object, int64_t line) {
              visit(reader.text_of(object, line), line);
              return true;
            });
          },
          description, 0,
          [=](const VisitRow& visit) {
            ObjectReader reader(file.string(), columns);
            const auto take = [&](const nlohmann::json& object, int64_t line) {
              visit(reader.record_of(object, line));
              return true;
            };
            for_each_object(file, encoding, take, visit);
          }};
}

}  // namespace stretto::data
