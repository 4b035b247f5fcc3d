#include "cudnn/plans.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"

namespace stretto::cuda::cudnn {
namespace {

/// Tells a descriptor of the GPU that has no handle.
void describe_target([[maybe_unused]] Descriptor& descriptor, [[maybe_unused]] bool is_plan,
                     const Target& target) {
  if (target.properties.empty()) return;
#if CUDNN_VERSION >= 90800
  descriptor.set(is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                 Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                     .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                          std::ssize(target.properties), target.properties.data())
                     .finalize());
#else
  fail("planning for a described device needs cuDNN 9.8");
#endif
}

Descriptor describe_graph(const Descriptor& operation, const Target& target) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (target.properties.empty())
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  return graph.finalize();
}

std::vector<Descriptor> suggested_configurations(const Descriptor& graph, const Target& target,
                                                 cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  describe_target(heuristic, false, target);
  const int64_t count = heuristic.finalize().get(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  return heuristic.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

/// Nothing, if the policy rules the engine out.
std::optional<Plan> make_plan(const Descriptor& configuration, DType dtype, const Target& target,
                              const KernelPolicy& policy, bool needs_tensor_cores) {
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const Descriptor engine =
      configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
          .at(0);
  notes.resize(engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                          std::ssize(notes), notes.data()));
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::ranges::count(notes, note) > 0;
  };
  const bool uses_tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const bool is_deterministic = !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  // On float32, tensor cores mean TF32.
  const bool loses_precision = has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
                               has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
                               (uses_tensor_cores && dtype == DType::float32 && !policy.tf32);
  if (loses_precision || (policy.deterministic && !is_deterministic)) return std::nullopt;
  if (needs_tensor_cores && !uses_tensor_cores) return std::nullopt;
  const bool mixes_tiles = has(CUDNN_NUMERICAL_NOTE_WINOGRAD) || has(CUDNN_NUMERICAL_NOTE_FFT) ||
                           has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4) ||
                           has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6) ||
                           has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  if (policy.direct_convolution && mixes_tiles) return std::nullopt;

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (target.properties.empty())
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  describe_target(plan, true, target);
  const int64_t workspace = plan.finalize().get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  return Plan{plan, workspace, uses_tensor_cores, is_deterministic};
}

}  // namespace

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return CUDNN_DATA_HALF;
    case DType::bfloat16: return CUDNN_DATA_BFLOAT16;
    case DType::float64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
  }
}

Descriptor describe_tensor(int64_t id, const Shape& shape, const Shape& strides, DType dtype) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape.begin(), shape.end()})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {strides.begin(), strides.end()})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment_bytes);
}

std::string properties_of([[maybe_unused]] Device device) {
#if CUDNN_VERSION >= 90800
  const Descriptor properties =
      Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
          .set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, int32_t{device.index})
          .finalize();
  const auto read = [&](std::string& text) {
    return properties.get(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                          std::ssize(text), text.empty() ? nullptr : text.data());
  };
  std::string json;
  json.resize(read(json));
  read(json);
  return json.substr(0, json.find('\0'));
#else
  fail("reading a device's properties needs cuDNN 9.8");
#endif
}

std::vector<Plan> make_plans(const Descriptor& operation, Arithmetic arithmetic,
                             const Target& target, const KernelPolicy& policy, size_t most) {
  const Descriptor graph = describe_graph(operation, target);
  std::vector<Plan> plans;
  std::string reason = "it offers no engine";
  std::optional<int64_t> least_workspace;
  // A suggestion is no promise, so one refusal ends nothing.
  const auto noting_refusal = [&](const auto& attempt) {
    try {
      attempt();
    } catch (const Refusal& refusal) {
      reason = refusal.what();
    }
  };
  const DType dtype = arithmetic.dtype;
  const bool wants_tensor_cores = arithmetic.suits_tensor_cores &&
                                  (size_of(dtype) == 2 || (dtype == DType::float32 && policy.tf32));
  for (const auto& attempt : {std::pair(CUDNN_HEUR_MODE_A, true),
                              {CUDNN_HEUR_MODE_FALLBACK, true},
                              {CUDNN_HEUR_MODE_A, false},
                              {CUDNN_HEUR_MODE_FALLBACK, false}}) {
    const cudnnBackendHeurMode_t mode = attempt.first;
    const bool needs_tensor_cores = attempt.second;
    if (needs_tensor_cores && !wants_tensor_cores) continue;
    std::vector<Descriptor> configurations;
    noting_refusal([&] { configurations = suggested_configurations(graph, target, mode); });
    for (size_t i = 0; i < configurations.size() && plans.size() < most; ++i) {
      std::optional<Plan> plan;
      noting_refusal(
          [&] { plan = make_plan(configurations[i], dtype, target, policy, needs_tensor_cores); });
      if (!plan) continue;
      least_workspace =
          std::min(plan->workspace_bytes, least_workspace.value_or(plan->workspace_bytes));
      if (plan->workspace_bytes <= policy.workspace_bytes) plans.push_back(*plan);
    }
    if (!plans.empty()) return plans;
  }
  if (least_workspace) {
    fail<Refusal>("its engines need a workspace of {} bytes or more, and the limit is {}",
                  *least_workspace, policy.workspace_bytes);
  }
  fail<Refusal>("{}{}", reason,
                policy.deterministic ? " (only deterministic engines were tried)" : "");
}

Descriptor describe_arguments(const std::vector<const void*>& addresses, const Tensor& workspace) {
  std::vector<int64_t> ids(addresses.size());
  std::iota(ids.begin(), ids.end(), 1);
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
           static_cast<const void*>(addresses.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.mutable_raw_data())
      .finalize();
}

}  // namespace stretto::cuda::cudnn
