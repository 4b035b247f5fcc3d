#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stretto/core/safetensors.h"
#include "stretto/core/time.h"

#pragma GCC visibility push(default)

namespace stretto {

/// One part of a checkpoint that is being saved or loaded. The same calls do both:
///
///     void persist(const StateArchive& archive) override {
///       archive.keep("best", best_);
///       archive.keep("average", average_);
///     }
///
/// A value that the checkpoint lacks is left as it is.
class StateArchive {
 public:
  enum class Direction : uint8_t { save, load };

  StateArchive(Safetensors& content, Direction direction, Device device = {})
      : content_(&content), direction_(direction), device_(device) {}

  bool is_loading() const { return direction_ == Direction::load; }
  /// The part of this one that is called `name`.
  StateArchive within(const std::string& name) const;
  /// The names of the values and parts that it holds.
  std::set<std::string> names() const;
  bool contains(const std::string& name) const;

  void keep(const std::string& name, bool& value) const;
  void keep(const std::string& name, int64_t& value) const;
  void keep(const std::string& name, double& value) const;
  void keep(const std::string& name, std::string& value) const;
  void keep(const std::string& name, Time& value) const;
  void keep(const std::string& name, Timestamp& value) const;
  void keep(const std::string& name, std::vector<double>& values) const;
  /// Loading writes into a tensor of the saved shape, and replaces any other by one on the
  /// trainer's device.
  void keep(const std::string& name, Tensor& value) const;

  template <class T>
  void keep(const std::string& name, std::optional<T>& value) const {
    if (is_loading() && contains(name) && !value) value.emplace();
    if (value) keep(name, *value);
  }

  template <class T>
  void keep(const std::string& name, std::map<std::string, T>& values) const {
    const StateArchive part = within(name);
    if (is_loading()) {
      for (const std::string& key : part.names()) part.keep(key, values[key]);
    } else {
      for (auto& [key, value] : values) part.keep(key, value);
    }
  }

 private:
  std::string path_of(const std::string& name) const;
  template <class Number>
  void keep_number(const std::string& name, Number& value) const;

  Safetensors* content_;
  Direction direction_;
  Device device_;
  std::string prefix_;
};

}  // namespace stretto

#pragma GCC visibility pop
