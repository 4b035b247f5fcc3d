#include <cudnn_graph.h>

#include <algorithm>
#include <span>
#include <utility>

#include "arithmetic.h"
#include "convolution.h"
#include "internals.h"
#include "stretto/core/storage.h"
#include "support/views.h"

// cuDNN's backend API, for graphs of one convolution. It computes from the descriptors alone.
namespace stretto::emulator {
namespace {

struct Engine {
  std::string name;
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes;
  double seconds;
};

/// In the heuristic's order, which is not that of speed. The last is the fallback.
const std::vector<Engine>& engines() {
  constexpr auto tensor_core = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  static const std::vector<Engine> all{
      {"lossy", {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, 0, 1e-6},
      {"unsupported", {}, 0, 1e-6},
      {"greedy", {}, 1'250'000'000, 1e-6},
      {"atomic", {tensor_core, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 4099, 3e-4},
      {"tensor_core", {tensor_core}, 1000, 1e-4},
      {"plain", {}, 131, 2e-4},
      {"fallback", {}, 0, 1e-2},
  };
  return all;
}

/// A status that a stand-in returns. One for a broken rule is also a violation.
struct Failure {
  cudnnStatus_t status;
  std::string reason;
};

void expect(bool condition, const std::string& rule) {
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
  Shape shape(int name) const { return Shape(list<int64_t>(name, CUDNN_TYPE_INT64)); }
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

struct Handle {
  int device = current_device();
  cudaStream_t stream = nullptr;
};

DType dtype_of(cudnnDataType_t type) {
  static const std::map<cudnnDataType_t, DType> known{{CUDNN_DATA_HALF, DType::float16},
                                                      {CUDNN_DATA_BFLOAT16, DType::bfloat16},
                                                      {CUDNN_DATA_FLOAT, DType::float32},
                                                      {CUDNN_DATA_DOUBLE, DType::float64}};
  expect(known.contains(type), "the data type is not a floating-point one");
  return known.at(type);
}

struct Operand {
  Operand() = default;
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
    expect(strides[1] == 1, "a tensor is not channels-last, which costs a large workspace");
    expect(alignment >= 16, "an alignment below 16 bytes leaves only the fallback engines");
  }

  int64_t id = 0;
  int64_t alignment = 0;
  DType dtype{};
  Shape shape;
  Shape strides;
};

/// A convolution's descriptor, checked.
struct Operation {
  explicit Operation(const Descriptor& operation) {
    // The attributes are numbered alpha, beta, the convolution, and then in an order of each
    // pass's.
    int first = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
    std::array tensors{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
    Convolution::Role result = Convolution::output;
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
      first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA;
      tensors = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
      result = Convolution::input;
    } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
      first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
      tensors = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
      result = Convolution::weight;
    }
    std::ranges::transform(tensors, operands.begin(),
                           [&](int name) { return Operand(operation.part(name)); });
    const auto& [x, w, y] = operands;
    const auto factor = [&](int name) -> double {
      return x.dtype == DType::float64 ? operation.one<double>(name, CUDNN_TYPE_DOUBLE)
                                       : operation.one<float>(name, CUDNN_TYPE_FLOAT);
    };
    const Descriptor& geometry = operation.part(first + 2);
    convolution = {
        result,
        geometry.pair(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
        geometry.pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
        geometry.pair(CUDNN_ATTR_CONVOLUTION_DILATIONS),
        geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                             CUDNN_TYPE_CONVOLUTION_MODE) == CUDNN_CONVOLUTION,
        factor(first),
        factor(first + 1)};

    expect(geometry.integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2,
           "there must be two spatial dimensions");
    expect(x.id != w.id && w.id != y.id && x.id != y.id, "the tensors' ids must differ");
    expect(x.dtype == w.dtype && x.dtype == y.dtype, "the tensors must have one type");
    expect(dtype_of(geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
                                                  CUDNN_TYPE_DATA_TYPE)) ==
               promote(x.dtype, DType::float32),
           "the compute type must be float32, or float64 for float64");
    const int64_t groups = x.shape[1] / w.shape[1];
    expect(x.shape[0] == y.shape[0] && w.shape[0] == y.shape[1] && x.shape[1] % w.shape[1] == 0 &&
               w.shape[0] % groups == 0,
           "the batches or the channels do not fit");
    expect(groups > 1 || size_of(x.dtype) > 2 || (w.shape[0] % 8 == 0 && w.shape[1] % 8 == 0),
           "16-bit channels must be a multiple of 8");
    const Size2d after = geometry.pair(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
    for (const auto& [dim, axis] : {std::pair(2, &Size2d::height), {3, &Size2d::width}}) {
      const int64_t room = x.shape[dim] + convolution.padding.*axis + after.*axis -
                           convolution.dilation.*axis * (w.shape[dim] - 1);
      expect(
          convolution.stride.*axis > 0 && y.shape[dim] == ceil_div(room, convolution.stride.*axis),
          "the output has the wrong size");
    }
  }

  std::array<Operand, 3> operands;
  Convolution convolution{};
};

thread_local std::string last_cudnn_reason;

template <class Action>
cudnnStatus_t status_of(const Action& action) {
  const auto held = lock();
  try {
    action();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Failure& failure) {
    if (failure.status == CUDNN_STATUS_BAD_PARAM) violation("cuDNN: " + failure.reason);
    last_cudnn_reason = failure.reason;
    return failure.status;
  }
}

Descriptor& descriptor(cudnnBackendDescriptor_t handle) {
  return *static_cast<Descriptor*>(handle);
}

void set_attribute(Descriptor& self, int name, cudnnBackendAttributeType_t type, int64_t count,
                   const void* values) {
  expect(!self.is_final, "a finalized descriptor cannot be changed");
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                       type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
                       type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const auto* bytes = static_cast<const std::byte*>(values);
  self.attributes[name] = {type, {bytes, bytes + count * (is_wide ? 8 : 4)}};
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
    expect(self.part(name).is_final, "a descriptor was used before it was finalized");
}

void finalize(Descriptor& self) {
  if (self.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    expect(self.one<Handle*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE) != nullptr,
           "a graph needs a handle");
    const Operation checked(self.part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
  } else if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    expect(self.one<Handle*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE) != nullptr,
           "a plan needs a handle");
    self.engine = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
    self.graph = self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).graph;
    if (!machine().cudnn_refusal.empty() || self.engine->name == "unsupported")
      throw Failure{CUDNN_STATUS_NOT_SUPPORTED, machine().cudnn_refusal};
    ++activity().cudnn_plans;
  }
  self.is_final = true;
}

/// Returns how many values there are.
int64_t get_attribute(const Descriptor& self, int name, int64_t most, void* values) {
  expect(self.is_final, "a descriptor was read before it was finalized");
  const auto fill_in = [&](int64_t i, cudnnBackendDescriptorType_t type, const Descriptor* graph,
                           const Engine* engine) {
    Descriptor& given = descriptor(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
    expect(given.type == type, "a descriptor to be filled in has the wrong type");
    given = {.type = type, .is_final = true, .graph = graph, .engine = engine};
  };
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const bool is_fallback =
        self.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE) ==
        CUDNN_HEUR_MODE_FALLBACK;
    const std::span offered = is_fallback ? std::span(engines()).last(1)
                                          : std::span(engines()).first(engines().size() - 1);
    for (int64_t i = 0; i < std::min(most, std::ssize(offered)); ++i) {
      fill_in(i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
              &self.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), &offered[i]);
    }
    return std::ssize(offered);
  }
  expect(self.engine != nullptr && most > 0, "the attribute cannot be read");
  if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    fill_in(0, CUDNN_BACKEND_ENGINE_DESCRIPTOR, self.graph, self.engine);
    return 1;
  }
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    std::ranges::copy(self.engine->notes, static_cast<cudnnBackendNumericalNote_t*>(values));
    return std::ssize(self.engine->notes);
  }
  expect(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the attribute cannot be read");
  *static_cast<int64_t*>(values) = self.engine->workspace_bytes;
  return 1;
}

void execute(const Handle& handle, const Descriptor& plan, const Descriptor& pack) {
  expect(plan.is_final && pack.is_final, "a plan or its arguments were not finalized");
  expect(handle.device == current_device(), "the handle is another GPU's");
  Operation operation(plan.graph->part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64);
  const auto addresses =
      pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
  std::vector<Pointer> pointers;
  std::array<Tensor, 3> tensors;
  for (const Operand& operand : operation.operands) {
    const size_t place = std::ranges::find(ids, operand.id) - ids.begin();
    expect(place < addresses.size() && ids.size() == addresses.size(), "a tensor has no pointer");
    const Tensor& view = tensors.at(pointers.size()) =
        view_of(addresses[place], operand.dtype, operand.shape, operand.strides);
    pointers.push_back({addresses[place], view.storage()->bytes(), operand.alignment});
  }
  const Engine& engine = *plan.engine;
  auto* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR);
  if (engine.workspace_bytes > 0) pointers.push_back({workspace, engine.workspace_bytes, 256});
  operation.convolution.rounds_to_tf32 =
      tensors[0].dtype() == DType::float32 && !engine.notes.empty();
  const auto run = [tensors, workspace, &engine, convolution = operation.convolution] {
    if (engine.workspace_bytes > 0) static_cast<char*>(workspace)[engine.workspace_bytes - 1] = 1;
    convolution.compute(tensors);
  };
  activity().cudnn_engines.insert(engine.name);
  if (const cudaError_t status = launch("cuDNN", handle.stream, pointers, run, engine.seconds)) {
    throw Failure{CUDNN_STATUS_EXECUTION_FAILED, cudaGetErrorString(status)};
  }
}

}  // namespace

Symbols cudnn_symbols() {
  return {
      {"cudnnGetVersion", as<decltype(cudnnGetVersion)>([]() -> size_t { return CUDNN_VERSION; })},
      {"cudnnGetErrorString",
       as<decltype(cudnnGetErrorString)>([](cudnnStatus_t) { return "an emulated failure"; })},
      {"cudnnGetLastErrorString",
       as<decltype(cudnnGetLastErrorString)>([](char* message, size_t size) {
         *fmt::format_to_n(message, size - 1, "{}", std::exchange(last_cudnn_reason, {})).out = 0;
       })},
      {"cudnnCreate", as<decltype(cudnnCreate)>([](cudnnHandle_t* handle) {
         return status_of([&] {
           expect(check_not_capturing("cudnnCreate") == cudaSuccess,
                  "a handle cannot be made during a capture");
           *handle = reinterpret_cast<cudnnHandle_t>(new Handle);
         });
       })},
      {"cudnnSetStream",
       as<decltype(cudnnSetStream)>([](cudnnHandle_t handle, cudaStream_t stream) {
         return status_of([&] { reinterpret_cast<Handle*>(handle)->stream = stream; });
       })},
      {"cudnnBackendCreateDescriptor",
       as<decltype(cudnnBackendCreateDescriptor)>(
           [](auto type, auto* made) { return status_of([&] { *made = new Descriptor{type}; }); })},
      {"cudnnBackendDestroyDescriptor", as<decltype(cudnnBackendDestroyDescriptor)>([](auto self) {
         return status_of([&] { delete &descriptor(self); });
       })},
      {"cudnnBackendSetAttribute",
       as<decltype(cudnnBackendSetAttribute)>(
           [](auto self, auto name, auto type, auto count, auto values) {
             return status_of([&] { set_attribute(descriptor(self), name, type, count, values); });
           })},
      {"cudnnBackendGetAttribute",
       as<decltype(cudnnBackendGetAttribute)>([](auto self, auto name, auto /*type*/, auto most,
                                                 auto* count, auto values) {
         return status_of([&] { *count = get_attribute(descriptor(self), name, most, values); });
       })},
      {"cudnnBackendFinalize", as<decltype(cudnnBackendFinalize)>([](auto self) {
         return status_of([&] { finalize(descriptor(self)); });
       })},
      {"cudnnBackendExecute",
       as<decltype(cudnnBackendExecute)>([](auto handle, auto plan, auto pack) {
         return status_of([&] {
           execute(*reinterpret_cast<Handle*>(handle), descriptor(plan), descriptor(pack));
         });
       })},
  };
}

}  // namespace stretto::emulator
