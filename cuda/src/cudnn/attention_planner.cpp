#include "cudnn/attention_planner.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "core/kernels/attention_layout.h"

namespace stretto::cuda::cudnn {
namespace {

constexpr size_t most_attention_graphs = 1024;

int64_t length_bucket(int64_t length) {
  constexpr uint64_t shortest = 128;  // One tile of cuDNN's kernels.
  return static_cast<int64_t>(std::max(std::bit_ceil(static_cast<uint64_t>(length)), shortest));
}

/// With the problem's own lengths.
AttentionGraph exact_graph(const kernels::Attention& k) {
  const kernels::AttentionProblem& problem = k.problem;
  AttentionGraph graph{.dtype = k.output.dtype(),
                       .sequences = problem.sequences,
                       .heads = problem.query.size(1),
                       .key_heads = problem.key.size(1),
                       .queries = problem.queries,
                       .keys = problem.keys,
                       .depth = problem.query.size(2),
                       .query_stride = AttentionLayout::row_stride(problem.query),
                       .key_stride = AttentionLayout::row_stride(problem.key),
                       .has_lengths = problem.starts.defined() || problem.key_lengths.defined(),
                       .is_ragged = problem.starts.defined(),
                       .scale = static_cast<float>(problem.scale),
                       .dropout = problem.dropout.state.defined()
                                      ? static_cast<float>(problem.dropout.probability)
                                      : 0,
                       .has_backward = k.needs_backward,
                       .is_deterministic = k.needs_backward && kernel_policy().deterministic};
  // cuDNN's own ALiBi has fixed slopes and needs a causal mask, so ours becomes part of the bias.
  const Tensor& bias = problem.bias;
  if (bias.defined() || problem.slopes.defined()) {
    graph.bias_sequences = bias.defined() ? bias.size(0) : 1;
    graph.bias_heads = problem.slopes.defined() ? graph.heads : bias.size(1);
  }
  if (problem.causal && (problem.query_offset == 0 || problem.query_offset + 1 < problem.keys)) {
    // As text is generated, the offset keeps rising, and counting from the end spares a graph for
    // each.
    graph.bounds_from_end = problem.query_offset > 0 &&
                            problem.query_offset + problem.queries == problem.keys &&
                            !graph.has_lengths && graph.bias_sequences == 0 && graph.dropout == 0;
    graph.right_bound = graph.bounds_from_end ? 0 : problem.query_offset;
  }
  return graph;
}

int64_t bias_bytes(const AttentionGraph& graph) {
  return graph.bias_sequences * graph.bias_heads * graph.queries * graph.keys *
         size_of(DType::float32);
}

}  // namespace

void check_attention_operands(const kernels::Attention& k) {
  const kernels::AttentionProblem& problem = k.problem;
  require<Refusal>(size_of(k.output.dtype()) == 2,
                   "it is in {}, and cuDNN needs amp_bf16 or amp_fp16", k.output.dtype());
  require<Refusal>(k.output.size(2) % 8 == 0,
                   "a head has {} channels, and cuDNN needs a multiple of 8", k.output.size(2));
  require<Refusal>(k.private_state != nullptr,
                   "its gradient will come from another implementation");
  require<Refusal>(!problem.dropout.state.defined() || problem.dropout.probability < 1,
                   "its dropout drops everything");
  for (const Tensor& x : {problem.query, problem.key, problem.value, k.output}) {
    require<Refusal>(reinterpret_cast<uintptr_t>(x.raw_data()) % alignment_bytes == 0 &&
                         AttentionLayout::row_stride(x) % 8 == 0,
                     "its rows are not aligned to {} bytes", alignment_bytes);
  }
}

std::vector<AttentionGraph> graphs_for(const kernels::Attention& k) {
  check_attention_operands(k);
  const AttentionGraph exact = exact_graph(k);
  AttentionGraph rounded = exact;
  rounded.queries = length_bucket(exact.queries);
  rounded.keys = length_bucket(exact.keys);
  // Only offsets keep cuDNN from the rows beyond a sequence's end, which belong to the next.
  if (rounded != exact) rounded.is_ragged = rounded.has_lengths = true;

  std::vector<AttentionGraph> graphs{rounded};
  // Some GPUs and versions of cuDNN take no offsets, such as an A100 for a deterministic gradient.
  if (rounded.is_ragged) {
    AttentionGraph& staged = graphs.emplace_back(rounded);
    staged.is_ragged = false;
    staged.is_staged = true;
    staged.query_stride = exact.heads * exact.depth;
    staged.key_stride = exact.key_heads * exact.depth;
  }
  if (rounded != exact && !exact.is_ragged) graphs.push_back(exact);
  const int64_t limit = kernel_policy().workspace_bytes;
  std::erase_if(graphs, [&](const AttentionGraph& graph) { return bias_bytes(graph) > limit; });
  require<Refusal>(!graphs.empty(), "its bias would take more than the workspace of {} MiB",
                   limit >> 20U);
  return graphs;
}

std::shared_ptr<AttentionPlans> AttentionPlanner::make(const AttentionGraph& graph,
                                                       const Target& target) {
  auto plans = std::make_shared<AttentionPlans>();
  plans->graph = graph;
  try {
    if (graph.has_backward) plans->backward = plan_attention(graph, true, target);
    plans->forward = plan_attention(graph, false, target);
    compilations_ += graph.has_backward ? 2 : 1;
  } catch (const Refusal& refusal) {
    plans->backward = nullptr;
    plans->refusal = refusal.what();
  }
  return plans;
}

std::shared_ptr<AttentionPlans> AttentionPlanner::plans_for(const kernels::Attention& k,
                                                            const Target& target) {
  const std::scoped_lock lock(mutex_);
  if (known_.size() >= most_attention_graphs) known_.clear();
  std::string refusal;
  for (const AttentionGraph& graph : graphs_for(k)) {
    std::shared_ptr<AttentionPlans>& plans = known_[graph];
    if (!plans) plans = make(graph, target);
    refusal = plans->refusal;
    if (!refusal.empty()) continue;
    // Only a deterministic gradient's workspace may grow with the square of the length.
    if (!graph.is_deterministic ||
        plans->backward->workspace_bytes() <= kernel_policy().workspace_bytes)
      return plans;
    refusal = fmt::format("a deterministic gradient needs a workspace_mib of {}",
                          (plans->backward->workspace_bytes() >> 20U) + 1);
  }
  fail<Refusal>("cuDNN has no plan for it: {}", refusal);
}

}  // namespace stretto::cuda::cudnn
