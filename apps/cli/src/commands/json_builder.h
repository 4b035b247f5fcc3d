#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/check.h"

namespace stretto::recipes::commands {

/// Takes nlohmann's SAX events, and builds a value that keeps the order of its keys. The library's
/// own builder searches an object for each key that it adds, which takes quadratic time.
class JsonBuilder {
 public:
  using Value = nlohmann::ordered_json;

  /// `origin` starts the message about nesting.
  explicit JsonBuilder(std::string origin) : origin_(std::move(origin)), open_(1) {}

  Value result() { return std::move(open_.front().items.at(0)); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  /// An integer past 64 bits comes here too, and keeps its digits as text.
  bool number_float(double value, const std::string& text) {
    return text.find_first_not_of("-0123456789") == std::string::npos ? add(text) : add(value);
  }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Value::binary_t& value) { return add(std::move(value)); }

  bool start_array(size_t /*size*/) { return start(); }
  bool end_array() { return add(finish().items); }

  bool start_object(size_t /*size*/) { return start(); }
  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }
  bool end_object() {
    Container done = finish();
    Value::object_t object;
    object.reserve(done.keys.size());
    std::unordered_map<std::string_view, Value*> values;  // Of a repeated key, the last counts.
    for (size_t i = 0; i < done.keys.size(); ++i) {
      Value*& value = values[done.keys[i]];
      if (value == nullptr) value = &object.emplace_back(done.keys[i], nullptr).second;
      *value = std::move(done.items[i]);
    }
    return add(std::move(object));
  }

  template <class Exception>
  static bool parse_error(size_t /*place*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  static constexpr size_t deepest_nesting = 100;

  struct Container {
    std::vector<std::string> keys;
    Value::array_t items;
  };

  bool add(Value value) {
    open_.back().items.push_back(std::move(value));
    return true;
  }

  bool start() {
    require(open_.size() <= deepest_nesting, "{} is nested too deeply", origin_);
    open_.emplace_back();
    return true;
  }

  Container finish() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return done;
  }

  std::string origin_;
  std::vector<Container> open_;  // The first takes the whole.
};

}  // namespace stretto::recipes::commands
