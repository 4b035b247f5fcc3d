#include <cudnn_graph.h>

#include <algorithm>
#include <span>
#include <utility>

#include "arithmetic.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "cudnn_descriptors.h"
#include "internals.h"

// cuDNN's backend API, for graphs of one convolution. It computes from the descriptors alone.
namespace stretto::emulator {
namespace {

using namespace cudnn;

/// In the heuristic's order, which is not that of speed. The last is the fallback.
const std::vector<Engine>& engines() {
  constexpr auto tensor_core = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  static const std::vector<Engine> all{
      {"lossy", {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, 0, 1e-6},
      {"unsupported", {}, 0, 1e-6},
      {"greedy", {}, 1'250'000'000, 1e-6},
      {"atomic", {tensor_core, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 4099, 3e-4},
      {"tensor_core", {tensor_core}, 1000, 1e-4},
      {"plain", {CUDNN_NUMERICAL_NOTE_WINOGRAD}, 131, 2e-4},
      {"fallback", {}, 0, 1e-2},
  };
  return all;
}

Operation operation_of(const Descriptor& graph) {
  return checked_convolution(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
}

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
  const int64_t size = type == CUDNN_TYPE_BOOLEAN ? 1 : is_wide ? 8 : 4;
  const auto* bytes = static_cast<const std::byte*>(values);
  self.attributes[name] = {type, {bytes, bytes + count * size}};
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
    expect(self.part(name).is_final, "a descriptor was used before it was finalized");
}

void finalize(Descriptor& self) {
  if (self.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    expect(self.one<Handle*>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE) != nullptr,
           "a graph needs a handle");
    operation_of(self);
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
  const Operation operation = operation_of(*plan.graph);
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64);
  const auto addresses =
      pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
  std::vector<Pointer> pointers;
  std::vector<Tensor> tensors;
  for (const Operand& operand : operation.operands) {
    const size_t place = std::ranges::find(ids, operand.id) - ids.begin();
    expect(place < addresses.size() && ids.size() == addresses.size(), "a tensor has no pointer");
    const Tensor& view = tensors.emplace_back(
        view_of(addresses[place], operand.dtype, operand.shape, operand.strides));
    pointers.push_back({addresses[place], view.storage()->bytes(), operand.alignment});
    activity().library_bytes += view.storage()->bytes();
  }
  const Engine& engine = *plan.engine;
  auto* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR);
  if (engine.workspace_bytes > 0) pointers.push_back({workspace, engine.workspace_bytes, 256});
  const auto run = [tensors, workspace, &engine, compute = operation.compute] {
    if (engine.workspace_bytes > 0) static_cast<char*>(workspace)[engine.workspace_bytes - 1] = 1;
    const bool rounds = std::ranges::any_of(
        engine.notes, [](auto note) { return note != CUDNN_NUMERICAL_NOTE_WINOGRAD; });
    compute(tensors, tensors[0].dtype() == DType::float32 && rounds);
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
           *handle = reinterpret_cast<cudnnHandle_t>(new Handle{current_device()});
           ++activity().cudnn_handles;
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
