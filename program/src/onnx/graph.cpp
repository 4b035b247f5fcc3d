#include "onnx/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "stretto/autograd/conversion.h"

namespace stretto::onnx {

int64_t type_code(DType dtype) {
  switch (graph_type(dtype)) {
    case DType::uint8: return 2;
    case DType::int32: return 6;
    case DType::int64: return 7;
    case DType::boolean: return 9;
    case DType::float64: return 11;
    default: return 1;
  }
}

Name Graph::fresh_name(const std::string& wanted) {
  Name name = wanted;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++uses_of_name_[wanted]);
  return name;
}

Names Graph::add_with_outputs(int count, const std::string& type, const Names& inputs,
                              const NodeAttributes& attributes) {
  Names& results = known_nodes_[{type, inputs, attributes}];
  if (std::ssize(results) == count && !type.starts_with("Random")) return results;
  results.clear();
  for (int i = 0; i < count; ++i) results.push_back(fresh_name(type));
  nodes.push_back({type, inputs, attributes, results});
  return results;
}

Name Graph::add(const std::string& type, const Names& inputs, const NodeAttributes& attributes) {
  return add_with_outputs(1, type, inputs, attributes)[0];
}

Name Graph::cast(const Name& x, DType from, DType to) {
  return graph_type(from) == graph_type(to) ? x : add("Cast", {x}, {{"to", type_code(to)}});
}

Name Graph::constant(const Tensor& value, const std::string& wanted_name) {
  return constants.emplace(fresh_name(wanted_name), value).first->first;
}

Name Graph::small_constant(const std::string& key, const Tensor& value) {
  Name& name = known_constants_[key];
  if (name.empty()) name = constant(value);
  return name;
}

Name Graph::integers(const Integers& values) {
  return small_constant(fmt::format("[{}]", fmt::join(values, " ")), tensor(values));
}

Name Graph::scalar(int64_t value, DType dtype) {
  return small_constant(fmt::format("{} {}", dtype, value), to(tensor({value}, {}), dtype));
}

Name Graph::scalar(double value, DType dtype) {
  return small_constant(fmt::format("{} {:a}", dtype, value), to(tensor({value}, {}), dtype));
}

void Graph::prune() {
  std::set<Name> needed;
  for (const Port& output : outputs) needed.insert(output.name);
  const auto is_idle = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](const Name& y) { return needed.contains(y); });
  };
  for (const auto& node : nodes | std::views::reverse) {
    if (!is_idle(node)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(nodes, is_idle);
  std::erase_if(constants, [&](const auto& entry) { return !needed.contains(entry.first); });
}

}  // namespace stretto::onnx
