#include "jinja/builtins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace stretto::data::jinja {
namespace {

Items pairs_of(const Value& dictionary) {
  if (dictionary.entries() == nullptr) dictionary.refuse("give items");
  Items pairs;
  for (const auto& [key, value] : *dictionary.entries())
    pairs.emplace_back(Items{key, value}, true);
  return pairs;
}

/// Dots in the name lead further in.
Value attribute_of(Value value, const Value& name, const Value& otherwise = {}) {
  if (name.text() == nullptr) return name.is_defined() ? value.at(name) : value;
  for (const std::string& step : split(*name.text(), '.')) {
    const std::optional<double> index = parse_number(step);
    value = value.at(index && std::abs(*index) < 1e9 ? Value(static_cast<int64_t>(*index)) : step);
    if (!value.is_defined() && otherwise.is_defined()) value = otherwise;
  }
  return value;
}

/// Jinja's filters ignore case by default.
Value sort_key(const Value& item, const Value& attribute, const Arguments& arguments) {
  const Value key = attribute_of(item, attribute);
  const bool keeps_case = arguments.get(SIZE_MAX, "case_sensitive").is_true();
  return key.text() != nullptr && !keeps_case ? call_string_method(*key.text(), "lower", {}) : key;
}

Items sorted(const Items& items, const Value& attribute, const Arguments& arguments) {
  require(arguments.positional.empty(), "sorting is supported only with named arguments");
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : items) keyed.emplace_back(sort_key(item, attribute, arguments), item);
  const bool reverses = arguments.get(0, "reverse").is_true();
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverses ? b.first < a.first : a.first < b.first;
  });
  Items result;
  for (const auto& entry : keyed) result.push_back(entry.second);
  return result;
}

/// The work on each item may be as large as the arguments.
Items items_to_map(const Value& value, const Arguments& arguments) {
  Items items = value.is_true() ? value.elements() : Items();
  check_weight(static_cast<double>(items.size()) * static_cast<double>(arguments.weight()));
  return items;
}

/// select, reject, selectattr and rejectattr.
Items selected(const std::string& filter, const Value& value, const Arguments& arguments) {
  const size_t place = filter.ends_with("attr") ? 1 : 0;
  const Value attribute = place == 1 ? arguments.get(0, "") : Value();
  const Value test = arguments.get(place, "");
  Items items = items_to_map(value, arguments);
  std::erase_if(items, [&, rest = arguments.after(place + 1)](const Value& item) {
    const Value part = attribute_of(item, attribute);
    return (test.is_defined() ? apply_test(test.as_text(), part, rest) : part.is_true()) !=
           filter.starts_with("select");
  });
  return items;
}

Items mapped(const Value& value, const Arguments& arguments) {
  Items items = items_to_map(value, arguments);
  const Value filter = arguments.get(0, "");
  require(filter != "map", "a map of maps is not supported");
  int64_t weight = 0;
  for (Value& item : items) {
    item = filter.is_defined() ? apply_filter(filter.as_text(), item, arguments.after(1))
                               : attribute_of(item, arguments.get(0, "attribute"),
                                              arguments.get(SIZE_MAX, "default"));
    if (!item.is_defined()) item = arguments.get(SIZE_MAX, "default", item);
    check_weight(static_cast<double>(weight += item.weight()));
  }
  return items;
}

std::string indentation(const Value& width) {
  return width.text() != nullptr ? *width.text() : apply_operator("*", " ", width).as_text();
}

std::string indented(const std::string& text, const Arguments& arguments) {
  const std::string margin = indentation(arguments.get(0, "width", int64_t{4}));
  std::string result;
  for (bool is_first = true; const std::string& line : split(text, '\n')) {
    const bool has_margin = is_first ? arguments.get(1, "first").is_true()
                                     : !line.empty() || arguments.get(2, "blank").is_true();
    result.append(is_first ? "" : "\n").append(has_margin ? margin : "").append(line);
    check_weight(static_cast<double>(result.size()));
    is_first = false;
  }
  return result;
}

/// With the arguments that `transformers` gives it.
std::string json_of_value(const Value& value, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get(0, "ensure_ascii").is_true(),
                  .sort_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value indent = arguments.get(1, "indent", nullptr); !indent.is_none()) {
    style.indent = indentation(indent);
    style.item_separator = ",";
  }
  if (const Value separators = arguments.get(2, "separators", nullptr); !separators.is_none()) {
    style.item_separator = separators.at(int64_t{0}).as_text();
    style.key_separator = separators.at(int64_t{1}).as_text();
  }
  return to_json(value, style);
}

Value as_number(const Value& value, bool is_whole, const Arguments& arguments) {
  const std::optional<double> number =
      value.text() != nullptr ? parse_number(trimmed(*value.text())) : value.number();
  if (!number) return arguments.get(0, "default", is_whole ? Value(int64_t{0}) : 0.0);
  require(!is_whole || std::abs(*number) < 0x1p53, "integers beyond 2 ** 53 are not supported");
  return is_whole ? Value(static_cast<int64_t>(*number)) : *number;
}

std::optional<Value> apply_list_filter(const std::string& name, const Value& value,
                                       const Arguments& arguments) {
  if (name == "list") return value.elements();
  if (name == "first" || name == "last")
    return Value(value.elements()).at(int64_t{name == "first" ? 0 : -1});
  if (name == "reverse")
    return slice_of(value.text() != nullptr ? value : value.elements(), nullptr, nullptr,
                    int64_t{-1});
  if (name == "items") return value.is_defined() ? pairs_of(value) : Items();
  if (name == "dictsort")
    return sorted(pairs_of(value), int64_t{arguments.get(1, "by") == "value" ? 1 : 0}, arguments);
  if (name == "sort" || name == "min" || name == "max") {
    const Value all = sorted(value.elements(), arguments.get(2, "attribute"), arguments);
    return name == "sort" ? all : all.at(int64_t{name == "min" ? 0 : -1});
  }
  if (name == "map") return mapped(value, arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return selected(name, value, arguments);
  if (name == "unique") {
    std::set<std::string> seen;
    Items items = value.elements();
    std::erase_if(items, [&](const Value& item) {
      const Value key = sort_key(item, arguments.get(1, "attribute"), arguments);
      return !seen.insert(to_text(Items{key})).second;
    });
    return items;
  }
  if (name != "join") return std::nullopt;
  Items texts = value.elements();
  for (Value& text : texts) text = to_text(attribute_of(text, arguments.get(1, "attribute")));
  return call_string_method(to_text(arguments.get(0, "d")), "join", {{texts}});
}

Items range_of(const Items& bounds) {
  constexpr size_t longest = 100'000;  // As in Jinja's sandbox.
  require(!bounds.empty() && bounds.size() <= 3, "range needs one to three integers");
  const Value& stop = bounds[bounds.size() > 1 ? 1 : 0];
  const int64_t step = bounds.size() > 2 ? bounds[2].as_integer() : 1;
  require(step != 0, "the step of a range is 0");
  Items items;
  for (Value i = bounds.size() > 1 ? bounds[0].as_integer() : 0; step > 0 ? i < stop : stop < i;
       i = apply_operator("+", i, step)) {
    require(items.size() < longest, "a range has more than {} numbers", longest);
    items.push_back(i);
  }
  return items;
}

std::string time_now(const std::string& pattern) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &local)};
}

}  // namespace

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (name == "length" || name == "count") return value.length();
  if (name == "string" || name == "safe") return to_text(value);
  if (name == "tojson") return json_of_value(value, arguments);
  if (name == "default" || name == "d") {
    const bool is_given =
        arguments.get(1, "boolean").is_true() ? value.is_true() : value.is_defined();
    return is_given ? value : arguments.get(0, "default_value", "");
  }
  if (name == "trim") return stripped(to_text(value), true, true, arguments.get(0, "chars"));
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title")
    return call_string_method(to_text(value), name, {});
  if (name == "replace") {
    return call_string_method(to_text(value), name,
                              {{to_text(arguments.get(0, "old")), to_text(arguments.get(1, "new")),
                                arguments.get(2, "count", int64_t{-1})}});
  }
  if (name == "indent") return indented(value.as_text(), arguments);
  if (name == "int" || name == "float") return as_number(value, name == "int", arguments);
  if (name == "abs") return apply_operator("*", value, int64_t{value < int64_t{0} ? -1 : 1});
  if (std::optional<Value> result = apply_list_filter(name, value, arguments)) return *result;
  fail("the filter {} is not supported", in_quotes(name));
}

bool apply_test(const std::string& name, const Value& value, const Arguments& arguments) {
  static const std::map<std::string, const char*> comparisons{
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="},      {"ne", "!="},
      {"!=", "!="}, {"lt", "<"},       {"lessthan", "<"}, {"<", "<"},
      {"le", "<="}, {"<=", "<="},      {"gt", ">"},       {"greaterthan", ">"},
      {">", ">"},   {"ge", ">="},      {">=", ">="},      {"in", "in"}};
  const bool is_boolean = value.get_if<bool>() != nullptr;
  if (name == "defined" || name == "undefined") return value.is_defined() == (name == "defined");
  if (name == "none") return value.is_none();
  if (name == "string") return value.text() != nullptr;
  if (name == "mapping") return value.entries() != nullptr;
  if (name == "iterable" || name == "sequence") {
    return value.text() != nullptr || value.items() != nullptr || value.entries() != nullptr ||
           !value.is_defined();
  }
  if (name == "boolean") return is_boolean;
  if (name == "true" || name == "false") return is_boolean && value.is_true() == (name == "true");
  if (name == "number") return value.number().has_value();
  if (name == "integer") return value.get_if<int64_t>() != nullptr;
  if (name == "float") return value.get_if<double>() != nullptr;
  if (name == "odd" || name == "even") return (value.as_integer() % 2 == 0) == (name == "even");
  if (name == "divisibleby") return !apply_operator("%", value, arguments.get(0, "num")).is_true();
  const auto comparison = comparisons.find(name);
  require(comparison != comparisons.end(), "the test {} is not supported", in_quotes(name));
  return apply_operator(comparison->second, value, arguments.get(0, "")).is_true();
}

Value call_method(const Value& object, const std::string& name, const Arguments& arguments) {
  if (object.text() != nullptr) return call_string_method(*object.text(), name, arguments);
  if (object.entries() != nullptr) {
    const Value key = arguments.get(0, "");
    if (name == "get") return object.contains(key) ? object.at(key) : arguments.get(1, "", nullptr);
    if (name == "items") return pairs_of(object);
    if (name == "keys") return object.elements();
    if (name == "values") return mapped(pairs_of(object), {{}, {{"attribute", int64_t{1}}}});
  }
  object.refuse("take the method " + in_quotes(name));
}

bool is_function(const std::string& name) {
  return name == "range" || name == "dict" || name == "raise_exception" || name == "strftime_now";
}

Value call_function(const std::string& name, const Arguments& arguments) {
  require(is_function(name), "the function {} is not supported", in_quotes(name));
  if (name == "range") return range_of(arguments.positional);
  if (name == "strftime_now") return time_now(arguments.get(0, "format").as_text());
  if (name == "raise_exception")
    fail("it refuses the conversation: {}", on_one_line(to_text(arguments.get(0, "message"))));
  const Value first = arguments.get(0, "", Entries());
  if (first.entries() == nullptr) first.refuse("become a dictionary");
  Entries entries = *first.entries();
  entries.insert(entries.end(), arguments.named.begin(), arguments.named.end());
  return entries;
}

}  // namespace stretto::data::jinja
