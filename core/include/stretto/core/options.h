#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "stretto/core/time.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The numbers that an option accepts.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool includes_low = true;
  bool includes_high = true;

  static constexpr Range at_least(double low) { return {.low = low}; }
  static constexpr Range above(double low) { return {.low = low, .includes_low = false}; }
  static constexpr Range between(double low, double high) { return {.low = low, .high = high}; }
  /// [0, 1)
  static constexpr Range below_one() { return {.low = 0, .high = 1, .includes_high = false}; }

  bool contains(double value) const;
};

/// "at least 1", "in [0, 1)", or nothing if every number is accepted.
std::string to_string(const Range& range);

struct OptionRules {
  Range range{};
  bool required = false;                           ///< A recipe must give it.
  std::vector<std::string> aliases{};              ///< Older names.
  std::vector<TimeUnit> units{};                   ///< For times; any if empty.
  std::map<std::string, std::string> spellings{};  ///< Other words for a value, in lower case.
};

/// "in ep, ba or sp", or nothing if every unit is accepted.
std::string to_string(const std::vector<TimeUnit>& units);

/// A count from 1, or "auto" for one that is found by trying.
class CountOrAuto {
 public:
  CountOrAuto() = default;
  template <std::integral Integer>
  CountOrAuto(Integer count) : count_(count) {}
  CountOrAuto(const char* text);

  bool is_auto() const { return !count_; }
  int64_t value_or(int64_t if_auto) const { return count_.value_or(if_auto); }

 private:
  std::optional<int64_t> count_;
};

/// One field of an options struct, seen as text. A struct lists its fields once, in a member
/// `std::vector<Option> describe()`, and that gives recipe parsing, validation, help and the record
/// of a run. An Option refers to its field, and must not outlive it.
///
/// A field is a bool, int64_t, double, std::string, Time, CountOrAuto or enum, or a std::optional,
/// std::vector or std::array of one. An enum needs a function `enum_names(E)` giving its names in
/// order.
class Option {
 public:
  enum class Kind : uint8_t { boolean, integer, number, text, time, choice, count_or_auto };
  enum class Count : uint8_t { one, optional, list };

  template <class Field>
  Option(std::string name, Field& field, std::string help, OptionRules rules = {})
      : name_(std::move(name)), help_(std::move(help)), rules_(std::move(rules)) {
    bind(field);
  }

  const std::string& name() const { return name_; }
  const std::string& help() const { return help_; }
  const OptionRules& rules() const { return rules_; }
  Kind kind() const { return kind_; }
  Count count() const { return count_; }
  const std::vector<std::string>& choices() const { return choices_; }

  /// The field's values as text: one, none for an empty optional, or a list's.
  std::vector<std::string> get() const { return get_(); }
  /// Parses, stores and checks. Throws a UsageError that says what would be accepted.
  void set(const std::vector<std::string>& texts) const;
  /// Throws a UsageError if the field's value is out of range.
  void check() const;

 private:
  friend class CountOrAuto;
  using Texts = std::vector<std::string>;

  static void parse(const std::string& text, bool& value);
  static void parse(const std::string& text, int64_t& value);
  static void parse(const std::string& text, double& value);
  static void parse(const std::string& text, std::string& value) { value = text; }
  static void parse(const std::string& text, Time& value) { value = text; }
  static void parse(const std::string& text, CountOrAuto& value) { value = text.c_str(); }
  static std::string print(bool value) { return value ? "true" : "false"; }
  static std::string print(int64_t value) { return std::to_string(value); }
  static std::string print(double value);
  static std::string print(const std::string& value) { return value; }
  static std::string print(const Time& value) { return to_string(value); }
  static std::string print(const CountOrAuto& value) {
    return value.is_auto() ? "auto" : print(value.value_or(0));
  }
  static size_t find_choice(const std::string& text, const Texts& choices);
  static void expect_count(const Texts& texts, size_t count);

  template <class Enum>
  static void parse(const std::string& text, Enum& value) {
    static_assert(std::is_enum_v<Enum>,
                  "an option's field is a bool, int64_t, double, std::string, Time or enum");
    value = static_cast<Enum>(find_choice(text, enum_names(value)));
  }
  template <class Enum>
  static std::string print(Enum value) {
    return enum_names(value).at(static_cast<size_t>(value));
  }

  template <class T>
  static std::span<T> values_of(T& field) {
    return {&field, 1};
  }
  template <class T>
  static std::span<T> values_of(std::optional<T>& field) {
    return field ? std::span<T>(&*field, 1) : std::span<T>();
  }
  template <class T>
  static std::span<T> values_of(std::vector<T>& field) {
    return field;
  }
  template <class T, size_t N>
  static std::span<T> values_of(std::array<T, N>& field) {
    return field;
  }

  template <class Field>
  void bind(Field& field) {
    using T = typename decltype(values_of(field))::value_type;
    constexpr bool is_optional = std::is_same_v<Field, std::optional<T>>;
    if constexpr (!std::is_same_v<Field, T>) count_ = is_optional ? Count::optional : Count::list;
    if constexpr (std::is_same_v<T, bool>) kind_ = Kind::boolean;
    if constexpr (std::is_same_v<T, int64_t>) kind_ = Kind::integer;
    if constexpr (std::is_same_v<T, double>) kind_ = Kind::number;
    if constexpr (std::is_same_v<T, Time>) kind_ = Kind::time;
    if constexpr (std::is_same_v<T, CountOrAuto>) kind_ = Kind::count_or_auto;
    if constexpr (std::is_enum_v<T>) {
      kind_ = Kind::choice;
      choices_ = enum_names(T{});
    }
    get_ = [&field] {
      Texts texts;
      for (const T& value : values_of(field)) texts.push_back(print(value));
      return texts;
    };
    set_ = [&field](const Texts& texts) {
      if constexpr (is_optional) field = texts.empty() ? Field() : Field(T{});
      if constexpr (std::is_same_v<Field, std::vector<T>>) field.resize(texts.size());
      const std::span<T> values = values_of(field);
      expect_count(texts, values.size());
      for (size_t i = 0; i < texts.size(); ++i) parse(texts[i], values[i]);
    };
  }

  std::string name_;
  std::string help_;
  OptionRules rules_;
  Kind kind_ = Kind::text;
  Count count_ = Count::one;
  Texts choices_;
  std::function<Texts()> get_;
  std::function<void(const Texts&)> set_;
};

/// Throws a UsageError that names `component` and the first option out of range.
void check_options(std::string_view component, const std::vector<Option>& options);

/// `options`, once every field has been found in range.
template <class Options>
Options checked(std::string_view component, Options options) {
  check_options(component, options.describe());
  return options;
}

namespace detail {

template <class Assign>
struct AssignedOptions {
  template <class Options>
    requires std::is_aggregate_v<Options>
  operator Options() const {
    Options options{};
    assign(options);
    return options;
  }

  Assign assign;
};

}  // namespace detail

/// Stands for any struct of options, with the fields that `assign` sets. Unlike a braced list, it
/// takes them in any order.
///
///     optim::adamw(parameters, options_with([](auto& o) { o.weight_decay = 0.1; o.lr = 1e-3; }));
template <class Assign>
auto options_with(Assign assign) {
  return detail::AssignedOptions<Assign>{std::move(assign)};
}

}  // namespace stretto

#pragma GCC visibility pop
