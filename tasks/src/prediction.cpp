#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/text.h"
#include "stretto/tasks/task.h"

namespace stretto::tasks {
namespace {

using OrderedJson = nlohmann::ordered_json;

struct ToJson {
  OrderedJson operator()(const auto& plain) const { return plain; }

  OrderedJson operator()(const Tensor& mask) const {
    return std::vector(mask.shape().begin(), mask.shape().end());
  }
  OrderedJson operator()(const std::vector<Prediction>& predictions) const {
    OrderedJson list = OrderedJson::array();
    for (const Prediction& prediction : predictions) {
      OrderedJson& object = list.emplace_back(OrderedJson::object());
      for (const auto& [name, value] : prediction.values()) object[name] = std::visit(*this, value);
    }
    return list;
  }
};

}  // namespace

Prediction& Prediction::set(const std::string& name, Value value) {
  const auto found = std::ranges::find(values_, name, &std::pair<std::string, Value>::first);
  if (found == values_.end()) {
    values_.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
  return *this;
}

Prediction& Prediction::update(const Prediction& other) {
  for (const auto& [name, value] : other.values_) set(name, value);
  return *this;
}

const Prediction::Value& Prediction::at(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [own, value] : values_) {
    if (own == name) return value;
    names.push_back(own);
  }
  fail<UsageError>("the prediction has no {}; it has {}", in_quotes(name), join(names));
}

std::string Prediction::to_json() const {
  const auto dump = [](const OrderedJson& value) {
    return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  };
  std::vector<std::string> parts;
  parts.reserve(values_.size());
  for (const auto& [name, value] : values_)
    parts.push_back(dump(name) + ": " + dump(std::visit(ToJson(), value)));
  return fmt::format("{{{}}}", join(parts));
}

}  // namespace stretto::tasks
