#include "commands/json_lines.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "commands/json_builder.h"
#include "core/files.h"
#include "core/text.h"
#include "data/mds/column.h"
#include "io/compression.h"

namespace stretto::recipes::commands {
namespace {

using Value = JsonBuilder::Value;

constexpr size_t longest_line = size_t{1} << 28;

std::string encoding_for(const Value& value) {
  if (value.is_string()) return "str";
  if (value.is_number_float()) return "float64";
  const bool is_int = value.is_number_integer() &&
                      (!value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX);
  return is_int ? "int" : "json";
}

std::string common_encoding(const std::string& a, const std::string& b) {
  const auto is_number = [](const std::string& name) { return name == "int" || name == "float64"; };
  return a == b ? a : is_number(a) && is_number(b) ? "float64" : "json";
}

template <class Number>
void flatten(const Value& value, const std::vector<int64_t>& shape, size_t dim,
             std::vector<Number>& numbers) {
  if (dim == shape.size()) {
    require(std::is_integral_v<Number> ? encoding_for(value) == "int" : value.is_number(),
            "{} is not {}", in_quotes(value.dump()),
            std::is_integral_v<Number> ? "an integer" : "a number");
    numbers.push_back(value.get<Number>());
    return;
  }
  require(value.is_array() && std::cmp_equal(value.size(), shape[dim]),
          "its lists differ in length");
  for (const Value& item : value) flatten(item, shape, dim + 1, numbers);
}

template <class Number>
Tensor tensor_of(const Value& lists) {
  std::vector<int64_t> shape;
  for (const Value* first = &lists; first->is_array() && !first->empty(); first = &first->front())
    shape.push_back(std::ssize(*first));
  require(!shape.empty() && std::ssize(shape) <= Shape::max_rank,
          "it needs a list of numbers, and MDS has no empty one");
  std::vector<Number> numbers;
  flatten(lists, shape, 0, numbers);
  return tensor(numbers, Shape(std::span(std::as_const(shape))));
}

data::MDSValue value_for(const data::MDSColumn& column, const Value& value) {
  using Kind = data::MDSColumn::Kind;
  if (column.kind == Kind::json) return value.dump();
  if (column.kind == Kind::ndarray) {
    require(column.scalar != nullptr,
            "JSON's numbers have no type, so name one, as in ndarray:int32");
    return column.scalar->is_floating() ? tensor_of<double>(value) : tensor_of<int64_t>(value);
  }
  // A string would pass for a number's own bytes.
  if (value.is_string() && column.kind != Kind::scalar) return value.get<std::string>();
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  require(value.is_number(), "it cannot take {}",
          value.is_null() ? "a missing value" : in_quotes(value.dump()));
  return value.get<double>();
}

}  // namespace

class JsonLines::Reader {
 public:
  explicit Reader(const std::string& path) : path_(path), source_(data::open_unpacked(path)) {}

  std::string origin() const { return fmt::format("{}:{}", on_one_line(path_), number_); }

  std::optional<Value> next() {
    while (const std::optional<std::string_view> line = next_line()) {
      const std::string_view text = trimmed(without_byte_order_mark(*line, origin()));
      if (!text.empty()) return parse(text);
    }
    return std::nullopt;
  }

 private:
  std::optional<std::string_view> next_line() {
    ++number_;
    size_t end = buffer_.find('\n', start_);
    while (end == std::string::npos) {
      buffer_.erase(0, std::exchange(start_, 0));
      const size_t kept = buffer_.size();
      require(kept <= longest_line, "{} is longer than the limit of {} bytes", origin(),
              longest_line);
      buffer_.resize(kept + (1 << 16));
      buffer_.resize(kept + source_.read_some(buffer_.data() + kept, 1 << 16));
      if (buffer_.empty()) return std::nullopt;
      if (buffer_.size() == kept) buffer_ += '\n';
      end = buffer_.find('\n', kept);
    }
    const size_t start = std::exchange(start_, end + 1);
    return std::string_view(buffer_).substr(start, end - start);
  }

  Value parse(std::string_view text) const try {
    JsonBuilder builder(origin());
    Value::sax_parse(text, &builder);
    Value value = builder.result();
    require(value.is_object(), "{} is a JSON {}; each line must be one object", origin(),
            value.type_name());
    return value;
  } catch (const Value::exception& error) {
    require(!text.starts_with('['), "{} starts a JSON array; each line must be one object",
            origin());
    const auto* fault = dynamic_cast<const Value::parse_error*>(&error);
    const size_t column = fault != nullptr ? std::clamp<size_t>(fault->byte, 1, text.size()) : 1;
    const std::string_view rest = text.substr(column - 1);
    require(!rest.starts_with("NaN") && !rest.starts_with("Infinity"),
            "{}: JSON has no NaN or Infinity (column {}); write null, or a number", origin(),
            column);
    // The parser has seen one line, and quotes bytes that may be no text.
    std::string_view reason = error.what();
    reason.remove_prefix(fault != nullptr ? reason.find("column") : reason.find(' ') + 1);
    fail("{} is not one JSON object in UTF-8: {}", origin(),
         on_one_line(reason.substr(0, std::min<size_t>(reason.find("; last read"), 200))));
  }

  std::string path_;
  ByteSource source_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
};

JsonLines::JsonLines(const std::string& path, const std::vector<std::string>& chosen) {
  std::error_code ignored;
  require<UsageError>(!std::filesystem::is_other(expand_home(path), ignored),
                      "{} is read twice, so it must be a file and not a pipe", path);
  std::map<std::string, int64_t> counts;
  std::set<std::string> too_long_for_floats;
  std::set<std::string> with_text;
  Reader reader(path);
  for (; const std::optional<Value> object = reader.next(); ++size_) {
    for (const auto& [key, value] : object->items()) {
      std::string& encoding = columns_.try_emplace(key, encoding_for(value)).first->second;
      encoding = common_encoding(encoding, encoding_for(value));
      ++counts[key];
      if (value.is_string()) with_text.insert(key);
      if (value.is_number_integer() && std::abs(value.get<double>()) >= 0x1p53)
        too_long_for_floats.insert(key);
    }
  }
  require<UsageError>(!columns_.empty(), "{} has no object with a key", path);
  for (auto& [key, encoding] : columns_) {
    if (counts[key] < size_) encoding = "json";  // Only that can be null.
    if (encoding == "float64" && too_long_for_floats.contains(key)) encoding = "json";
  }
  std::map<std::string, std::string> wanted;
  for (const std::string& column : chosen) {
    const std::string name = column.substr(0, column.rfind('='));
    require<UsageError>(columns_.contains(name), "--column: no line of {} has the key {}", path,
                        in_quotes(name));
    wanted[name] = name == column ? columns_[name] : column.substr(name.size() + 1);
  }
  if (!wanted.empty()) columns_ = wanted;
  for (const auto& [key, encoding] : columns_) {
    if (encoding == "json" && with_text.contains(key) &&
        std::ranges::count(chosen, key + "=json") == 0)
      warn("{} is not text on every line, so it is stored as JSON, with its quotes",
           in_quotes(key));
  }
  reader_ = std::make_unique<Reader>(path);
}

JsonLines::~JsonLines() = default;

std::map<std::string, data::MDSValue> JsonLines::next(std::string& origin) {
  std::optional<Value> object = reader_->next();
  origin = reader_->origin();
  if (!object) fail("{}: the file has changed meanwhile", origin);
  std::unordered_map<std::string_view, Value> values;  // The object would search for each key.
  for (auto& [key, value] : object->get_ref<Value::object_t&>()) values[key] = std::move(value);
  std::map<std::string, data::MDSValue> record;
  for (const auto& [name, encoding] : columns_) {
    try {
      record.emplace(name, value_for(data::MDSColumn(name, encoding), values[name]));
    } catch (const Error& error) {
      fail("{}: the column {} ({}): {}", origin, in_quotes(name), encoding, error.what());
    }
  }
  return record;
}

}  // namespace stretto::recipes::commands
