#include "cudnn/attention.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "allocator.h"
#include "capture.h"
#include "core/check.h"
#include "counting.h"
#include "cudnn/attention_planner.h"
#include "cudnn/attention_tables.h"
#include "cudnn/handle.h"
#include "families.h"
#include "streams.h"

namespace stretto::cuda::cudnn {
namespace {

/// What the forward pass leaves for the backward pass.
struct AttentionState {
  std::shared_ptr<AttentionPlans> plans;
  AttentionTensors tensors{};
};

struct StreamPlanner : AttentionPlanner {
  explicit StreamPlanner(Stream /*home*/) {}
};

std::shared_ptr<AttentionPlans> plans_for(const kernels::Attention& k) {
  const Device device = k.output.device();
  if (is_counting(device)) {
    auto plans = std::make_shared<AttentionPlans>();
    plans->graph = graphs_for(k).front();
    return plans;
  }
  check_attention_operands(k);  // Before cuDNN is loaded for nothing.
  const Stream stream = current_stream(device);
  const RelaxedCapture relaxed;
  select(device);
  const Handle handle(stream);
  const int capability = properties(device).major * 10 + properties(device).minor;
  return state_for<StreamPlanner>(stream).plans_for(k, {handle.get(), capability});
}

void execute(const AttentionState& state, bool is_backward, Stream stream) {
  AttentionAddresses addresses{};
  for (const auto& [id, x] : state.tensors)
    addresses.at(static_cast<size_t>(id)) = const_cast<void*>(x.raw_data());
  const AttentionPlan& plan = is_backward ? *state.plans->backward : *state.plans->forward;
  const Tensor workspace = scratch({plan.workspace_bytes()}, DType::uint8, stream);
  const std::scoped_lock lock(state.plans->in_use);
  plan.execute(Handle(stream).get(), addresses, workspace.mutable_raw_data());
  if (Capture* capture = Capture::on(stream)) capture->kept_alive.push_back(state.plans);
}

/// The bias is made again for each pass, since keeping it would cost every layer its size.
void run_pass(const Label& label, const kernels::AttentionProblem& problem, AttentionState state,
              bool is_backward, Stream stream) {
  using enum AttentionTensor;
  const AttentionGraph& graph = state.plans->graph;
  AttentionTensors& tensors = state.tensors;
  tensors.insert({{query, problem.query}, {key, problem.key}, {value, problem.value}});
  if (graph.bias_sequences > 0) tensors[bias] = attention_bias(problem, graph, stream);
  const auto results =
      is_backward ? std::vector{grad_query, grad_key, grad_value} : std::vector{output};
  const auto is_of_keys = [](AttentionTensor id) {
    return id == key || id == value || id == grad_key || id == grad_value;
  };

  const AttentionTensors given = tensors;
  for (const AttentionTensor id :
       {query, key, value, output, grad_output, grad_query, grad_key, grad_value}) {
    if (!graph.is_staged || !given.contains(id)) continue;
    const Tensor& rows = given.at(id);
    tensors[id] = scratch(
        {graph.sequences, is_of_keys(id) ? graph.keys : graph.queries, rows.size(1), rows.size(2)},
        rows.dtype(), stream);
    if (std::ranges::count(results, id) == 0)
      pad_rows(problem, is_of_keys(id), rows, tensors[id], stream);
  }
  for (const AttentionTensor id : results) {
    tensors.at(id).mutable_raw_data();  // Counts the change.
    // cuDNN need not write what padding hides.
    if (problem.key_lengths.defined()) fill({0, tensors.at(id)}, stream);
  }
  is_counting(stream.device) ? label.count_call_of("cuDNN") : execute(state, is_backward, stream);
  for (const AttentionTensor id : results) {
    if (graph.is_staged) unpad_rows(problem, is_of_keys(id), given.at(id), tensors.at(id), stream);
  }
}

void attend(const kernels::Attention& k, Stream stream) {
  using enum AttentionTensor;
  AttentionState state{plans_for(k)};
  const AttentionGraph& graph = state.plans->graph;
  state.tensors = attention_tables(k.problem, graph, stream);
  if (const auto operand = graph.operand(statistics, false))
    state.tensors[statistics] = scratch(operand->shape, operand->dtype, stream);
  *k.private_state = state;
  state.tensors[output] = k.output;
  run_pass(k, k.problem, std::move(state), false, stream);
}

void attend_backward(const kernels::AttentionBackward& k, Stream stream) {
  using enum AttentionTensor;
  auto state = std::any_cast<AttentionState>(k.private_state);
  Tensor grad = k.grad_output;
  if (reinterpret_cast<uintptr_t>(grad.raw_data()) % alignment_bytes != 0) {
    grad = scratch(grad.shape(), grad.dtype(), stream);
    copy({k.grad_output, grad}, stream);
  }
  state.tensors.insert({{output, k.output},
                        {grad_output, grad},
                        {grad_query, k.grad_query},
                        {grad_key, k.grad_key},
                        {grad_value, k.grad_value}});
  run_pass(k, k.problem, std::move(state), true, stream);
}

/// Empty if cuDNN takes the call.
std::string obstacle_to(const kernels::Attention& k) try {
  plans_for(k);
  return {};
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {  // A refusal, or a library that is not installed.
  return error.what();
}

}  // namespace

void warn_of_slow_attention(const kernels::Attention& k) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::string reason = obstacle_to(k);
  const std::scoped_lock lock(mutex);
  if (given.insert(reason).second)
    warn("attention runs without tensor cores, on a kernel that is many times slower, because {}",
         reason);
}

void add_attention(kernels::Table& table) {
  add(table, attend, "cudnn", [](const kernels::Attention& k) { return obstacle_to(k).empty(); });
  add(table, attend_backward, "cudnn", [](const kernels::AttentionBackward& k) {
    return k.private_state.type() == typeid(AttentionState);
  });
}

}  // namespace stretto::cuda::cudnn
