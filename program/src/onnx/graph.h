#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "stretto/core/tensor.h"

namespace stretto::onnx {

/// Of a value in a graph. An optional input that is left out has an empty one.
using Name = std::string;
using Names = std::vector<Name>;
using Integers = std::vector<int64_t>;
using NodeAttributes = std::map<std::string, std::variant<int64_t, double, std::string, Integers>>;

struct Node {
  std::string type{};
  Names inputs{};
  NodeAttributes attributes{};
  Names outputs{};
};

/// An input or an output.
struct Port {
  Name name{};
  DType dtype{};
  std::vector<std::variant<int64_t, std::string>> dims{};
};

/// Runtimes have few kernels for 16 bits.
inline DType graph_type(DType dtype) { return size_of(dtype) == 2 ? DType::float32 : dtype; }
/// TensorProto.DataType
int64_t type_code(DType dtype);

class Graph {
 public:
  /// A node that is there already is not added again, unless it is random.
  Name add(const std::string& type, const Names& inputs, const NodeAttributes& attributes = {});
  Names add_with_outputs(int count, const std::string& type, const Names& inputs,
                         const NodeAttributes& attributes = {});
  Name cast(const Name& x, DType from, DType to);

  Name constant(const Tensor& value, const std::string& wanted_name = "constant");
  Name integers(const Integers& values);
  Name scalar(int64_t value, DType dtype);
  Name scalar(double value, DType dtype);

  /// Keeps the name from all later values. Returns whether it was free.
  bool reserve(const Name& name) { return taken_.insert(name).second; }
  /// Drops what the outputs do not depend on.
  void prune();

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  std::map<Name, Tensor> constants;

 private:
  Name fresh_name(const std::string& wanted);
  Name small_constant(const std::string& key, const Tensor& value);

  std::set<Name> taken_;
  std::map<std::string, int64_t> uses_of_name_;
  std::map<std::tuple<std::string, Names, NodeAttributes>, Names> known_nodes_;
  std::map<std::string, Name> known_constants_;
};

}  // namespace stretto::onnx
