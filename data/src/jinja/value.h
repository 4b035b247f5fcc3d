#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// The values of a template, which behave as Python's do.
namespace stretto::data::jinja {

class Value;
struct Node;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
/// The only thing that a template can change. The rendering owns it.
using Namespace = std::map<std::string, Value>;

struct Undefined {
  std::string name{};
};

class Value {
 public:
  Value() = default;
  Value(Undefined missing) : held_(std::move(missing)) {}
  Value(std::nullptr_t) : held_(nullptr) {}
  Value(bool flag) : held_(flag) {}
  Value(int64_t number) : held_(number) {}
  Value(double number) : held_(number) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(Items items, bool is_tuple = false);
  /// Of equal keys the last counts.
  Value(const Entries& entries);
  Value(Namespace* variables) : held_(variables) {}
  Value(const Node* macro) : held_(macro) {}

  static Value of_json(const nlohmann::ordered_json& json, int depth = 0);

  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&held_);
  }
  bool is_defined() const { return get_if<Undefined>() == nullptr; }
  bool is_none() const { return get_if<std::nullptr_t>() != nullptr; }
  bool is_tuple() const { return is_tuple_; }
  // Each is null, or nothing, for another type. A boolean is a number.
  const std::string* text() const { return shared<std::string>(); }
  const Items* items() const { return shared<Items>(); }
  const Entries* entries() const;
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;

  // These throw for another type.
  const std::string& as_text() const;
  int64_t as_integer() const;
  /// What a loop goes over.
  Items elements() const;
  int64_t length() const;

  /// Undefined if there is none.
  Value at(const Value& key) const;
  bool contains(const Value& part) const;
  bool is_true() const;
  std::string type_name() const;
  /// Throws an Error that says that the value cannot be so used, or that it is undefined.
  [[noreturn]] void refuse(std::string_view use) const;

  /// About its bytes, with a part counted as often as it occurs. It bounds the work on the value.
  int64_t weight() const { return weight_; }

  friend bool operator==(const Value& a, const Value& b);
  friend bool operator<(const Value& a, const Value& b);

 private:
  struct Dictionary;

  template <class T>
  const T* shared() const {
    const auto* pointer = get_if<std::shared_ptr<const T>>();
    return pointer != nullptr ? pointer->get() : nullptr;
  }
  void count_part(const Value& part);

  std::variant<Undefined, std::nullptr_t, bool, int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const Items>, std::shared_ptr<const Dictionary>, Namespace*,
               const Node*>
      held_;
  int64_t weight_ = sizeof(Value);
  int depth_ = 0;
  bool is_tuple_ = false;
};

/// No value may weigh more, and no text be longer.
inline constexpr int64_t heaviest_value = int64_t{1} << 28;
void check_weight(double bytes);

/// A byte that UTF-8 never has. It goes with the letter before it, and passes through unchanged.
inline constexpr char text_mark = '\xFF';

std::vector<std::string_view> letters_of(std::string_view text);
/// In linear time. It is npos if there is none.
size_t find_text(std::string_view text, std::string_view part, size_t from = 0);

}  // namespace stretto::data::jinja
