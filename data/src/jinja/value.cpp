#include "jinja/value.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/text.h"
#include "text/words.h"

namespace stretto::data::jinja {
namespace {

constexpr int deepest_value = 64;

/// Equal for keys that Python takes for the same.
std::optional<std::string> key_of(const Value& key) {
  if (const std::string* text = key.text()) return "'" + *text;
  if (const auto number = key.number()) return fmt::to_string(*number);
  return key.is_none() ? std::optional("none") : std::nullopt;
}

}  // namespace

struct Value::Dictionary {
  Entries entries;
  std::map<std::string, size_t> places;
};

void check_weight(double bytes) {
  require(bytes <= heaviest_value, "a value is larger than the limit of {} MiB",
          heaviest_value >> 20);
}

std::vector<std::string_view> letters_of(std::string_view text) {
  std::vector<std::string_view> letters;
  for (size_t start = 0, end = 1; start < text.size(); ++end) {
    if (end < text.size() && (!starts_a_letter(text[end]) || text[end] == text_mark)) continue;
    letters.push_back(text.substr(start, end - start));
    start = end;
  }
  return letters;
}

size_t find_text(std::string_view text, std::string_view part, size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

Value::Value(std::string text) {
  weight_ += std::ssize(text);
  check_weight(static_cast<double>(weight_));
  held_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(Items items, bool is_tuple) : is_tuple_(is_tuple) {
  for (const Value& item : items) count_part(item);
  held_ = std::make_shared<const Items>(std::move(items));
}

Value::Value(const Entries& entries) {
  Dictionary dictionary;
  for (const auto& [key, value] : entries) {
    const std::optional<std::string> name = key_of(key);
    if (!name) key.refuse("be a key");
    const auto [place, is_new] = dictionary.places.emplace(*name, dictionary.entries.size());
    if (is_new) dictionary.entries.emplace_back(key, value);
    dictionary.entries[place->second].second = value;
    count_part(key);
    count_part(value);
  }
  held_ = std::make_shared<const Dictionary>(std::move(dictionary));
}

void Value::count_part(const Value& part) {
  weight_ += part.weight_;
  check_weight(static_cast<double>(weight_));
  depth_ = std::max(depth_, part.depth_ + 1);
  require(depth_ <= deepest_value, "a value is nested more than {} deep", deepest_value);
}

Value Value::of_json(const nlohmann::ordered_json& json, int depth) {
  require(depth <= deepest_value, "a value is nested more than {} deep", deepest_value);
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  Items items;
  Entries entries;
  for (const auto& [key, part] : json.items()) {
    if (json.is_array()) items.push_back(of_json(part, depth + 1));
    if (json.is_object()) entries.emplace_back(key, of_json(part, depth + 1));
  }
  return json.is_array() ? Value(std::move(items)) : json.is_object() ? Value(entries) : nullptr;
}

const Entries* Value::entries() const {
  const auto* dictionary = shared<Dictionary>();
  return dictionary != nullptr ? &dictionary->entries : nullptr;
}

std::optional<int64_t> Value::integer() const {
  if (const auto* flag = get_if<bool>()) return *flag ? 1 : 0;
  const auto* whole = get_if<int64_t>();
  return whole != nullptr ? std::optional(*whole) : std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto whole = integer()) return static_cast<double>(*whole);
  const auto* real = get_if<double>();
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

const std::string& Value::as_text() const {
  if (text() == nullptr) refuse("stand for a string");
  return *text();
}

int64_t Value::as_integer() const {
  const std::optional<int64_t> whole = integer();
  if (!whole) refuse("stand for an integer");
  return *whole;
}

Items Value::elements() const {
  if (items() != nullptr) return *items();
  Items all;
  if (entries() != nullptr) {
    for (const auto& entry : *entries()) all.push_back(entry.first);
  } else if (text() != nullptr) {
    check_weight(static_cast<double>(text()->size() * sizeof(Value)));
    for (const std::string_view letter : letters_of(*text())) all.emplace_back(letter);
  } else if (is_defined()) {
    refuse("be iterated over");
  }
  return all;
}

int64_t Value::length() const {
  if (text() != nullptr)
    return std::ranges::count_if(*text(),
                                 [](char c) { return starts_a_letter(c) && c != text_mark; });
  if (items() != nullptr) return std::ssize(*items());
  if (entries() == nullptr && is_defined()) refuse("be counted");
  return entries() != nullptr ? std::ssize(*entries()) : 0;
}

Value Value::at(const Value& key) const {
  if (!is_defined()) refuse("be indexed");
  const Undefined missing{key.text() != nullptr ? key.text()->substr(0, 100) : "an element"};
  if (const auto* dictionary = shared<Dictionary>()) {
    const auto place = dictionary->places.find(key_of(key).value_or(""));
    return place != dictionary->places.end() ? dictionary->entries[place->second].second : missing;
  }
  if (const auto* variables = get_if<Namespace*>(); variables != nullptr && key.text() != nullptr) {
    const auto found = (*variables)->find(*key.text());
    return found != (*variables)->end() ? found->second : missing;
  }
  const std::optional<int64_t> index = key.integer();
  const auto pick = [&](const auto& all) {
    const int64_t size = std::ssize(all);
    const int64_t i = index.value_or(size);
    return i >= -size && i < size ? Value(all[i < 0 ? i + size : i]) : missing;
  };
  if (items() != nullptr) return pick(*items());
  return text() != nullptr && index ? pick(letters_of(*text())) : missing;
}

bool Value::contains(const Value& part) const {
  if (text() != nullptr) return find_text(*text(), part.as_text()) != std::string_view::npos;
  if (const auto* dictionary = shared<Dictionary>())
    return dictionary->places.contains(key_of(part).value_or(""));
  const Items all = elements();
  return std::ranges::any_of(all, [&](const Value& item) { return item == part; });
}

bool Value::is_true() const {
  if (const auto value = number()) return *value != 0;
  if (text() != nullptr) return !text()->empty();
  if (items() != nullptr || entries() != nullptr) return length() > 0;
  return is_defined() && !is_none();
}

std::string Value::type_name() const {
  constexpr std::array names{"undefined", "none",   "a boolean",    "an integer",  "a number",
                             "a string",  "a list", "a dictionary", "a namespace", "a macro"};
  return names.at(held_.index());
}

void Value::refuse(std::string_view use) const {
  if (const auto* missing = get_if<Undefined>())
    fail("{} is undefined", missing->name.empty() ? "a value" : in_quotes(missing->name));
  fail("{} cannot {}", type_name(), use);
}

bool operator==(const Value& a, const Value& b) {
  if (a.integer() && b.integer()) return a.integer() == b.integer();
  if (a.number() || b.number()) return a.number() == b.number();
  if (a.held_.index() != b.held_.index() || a.is_tuple_ != b.is_tuple_) return false;
  if (a.text() != nullptr) return *a.text() == *b.text();
  if (a.items() != nullptr) return *a.items() == *b.items();
  if (a.entries() != nullptr) {
    return a.length() == b.length() && std::ranges::all_of(*a.entries(), [&](const auto& entry) {
             return b.at(entry.first) == entry.second;
           });
  }
  if (const auto* variables = a.get_if<Namespace*>()) return *variables == *b.get_if<Namespace*>();
  const auto* macro = a.get_if<const Node*>();
  return macro == nullptr || *macro == *b.get_if<const Node*>();
}

bool operator<(const Value& a, const Value& b) {
  if (a.number() && b.number()) return a.number() < b.number();
  if (a.text() != nullptr && b.text() != nullptr) return *a.text() < *b.text();
  if (a.items() == nullptr || b.items() == nullptr) a.refuse("be compared with " + b.type_name());
  const auto [first, second] =
      std::mismatch(a.items()->begin(), a.items()->end(), b.items()->begin(), b.items()->end());
  return second != b.items()->end() && (first == a.items()->end() || *first < *second);
}

}  // namespace stretto::data::jinja
