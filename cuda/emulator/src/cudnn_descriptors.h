#pragma once

#include <cudnn_graph.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/memory/views.h"

namespace stretto::emulator::cudnn {

struct Handle {
  int device;
  cudaStream_t stream = nullptr;
};

struct Engine {
  std::string name;
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes;
  double seconds;
};

/// A status that a stand-in returns. One for a broken rule is also a violation.
struct Failure {
  cudnnStatus_t status;
  std::string reason;
};

inline void expect(bool condition, const std::string& rule) {
  if (!condition) throw Failure{CUDNN_STATUS_BAD_PARAM, rule};
}

struct Descriptor {
  struct Attribute {
    cudnnBackendAttributeType_t type;
    std::vector<std::byte> bytes;
  };

  template <class T>
  std::vector<T> list(int name, cudnnBackendAttributeType_t wanted) const {
    const auto found = attributes.find(name);
    expect(found != attributes.end() && found->second.type == wanted,
           fmt::format("attribute {} is missing, or of the wrong type", name));
    std::vector<T> values(found->second.bytes.size() /
                          sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    std::ranges::copy(found->second.bytes, reinterpret_cast<std::byte*>(values.data()));
    return values;
  }
  template <class T>
  T one(int name, cudnnBackendAttributeType_t wanted) const {
    const std::vector<T> values = list<T>(name, wanted);
    expect(values.size() == 1, fmt::format("attribute {} must have one value", name));
    return values[0];
  }
  int64_t integer(int name) const { return one<int64_t>(name, CUDNN_TYPE_INT64); }
  Shape shape(int name) const { return list<int64_t>(name, CUDNN_TYPE_INT64); }
  Size2d pair(int name) const {
    expect(shape(name).size() == 2, fmt::format("attribute {} must have two values", name));
    return {shape(name)[0], shape(name)[1]};
  }
  const Descriptor& part(int name) const {
    return *one<const Descriptor*>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR);
  }

  cudnnBackendDescriptorType_t type;
  std::map<int, Attribute> attributes{};
  bool is_final = false;
  const Descriptor* graph = nullptr;  // Of a configuration or an engine.
  const Engine* engine = nullptr;
};

inline DType dtype_of(cudnnDataType_t type) {
  static const std::map<cudnnDataType_t, DType> known{{CUDNN_DATA_HALF, DType::float16},
                                                      {CUDNN_DATA_BFLOAT16, DType::bfloat16},
                                                      {CUDNN_DATA_FLOAT, DType::float32},
                                                      {CUDNN_DATA_DOUBLE, DType::float64},
                                                      {CUDNN_DATA_INT32, DType::int32}};
  expect(known.contains(type), "the data type is unknown");
  return known.at(type);
}

struct Operand {
  explicit Operand(const Descriptor& tensor)
      : id(tensor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        alignment(tensor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
        dtype(dtype_of(
            tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE))),
        shape(tensor.shape(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.shape(CUDNN_ATTR_TENSOR_STRIDES)) {
    const auto is_positive = [](int64_t value) { return value > 0; };
    expect(shape.size() == 4 && strides.size() == 4 && std::ranges::all_of(shape, is_positive) &&
               std::ranges::all_of(strides, is_positive),
           "a tensor needs four positive sizes and strides");
    expect(views::extent(shape, strides) >= shape.numel(),
           "a tensor's strides make its elements overlap");
    expect(alignment >= 16, "an alignment below 16 bytes leaves only the fallback engines");
  }

  int64_t id = 0;
  int64_t alignment = 0;
  DType dtype{};
  Shape shape;
  Shape strides;
};

/// An operation's descriptor, checked.
struct Operation {
  std::vector<Operand> operands;
  /// Gets a view of each operand.
  std::function<void(const std::vector<Tensor>&, bool rounds_to_tf32)> compute;
};

Operation checked_convolution(const Descriptor& operation);

}  // namespace stretto::emulator::cudnn
