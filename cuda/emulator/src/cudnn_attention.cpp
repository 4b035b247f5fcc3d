#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "arithmetic.h"
#include "core/memory/host_copy.h"
#include "cudnn/attention_graph.h"
#include "cudnn_descriptors.h"
#include "internals.h"
#include "stretto/core/random.h"

// Stands in for cudnn-frontend, with the limits that that has. It computes from the graph alone.
namespace stretto::emulator::cudnn {
namespace {

using cuda::cudnn::AttentionAddresses;
using cuda::cudnn::AttentionGraph;
using cuda::cudnn::AttentionOperand;
using cuda::cudnn::AttentionTensor;

constexpr int64_t attention_workspace_bytes = 4096;

/// One pass on one head of one sequence, in float64. It touches no row beyond the lengths.
class HeadPass {
 public:
  HeadPass(const AttentionGraph& graph, bool is_backward, const AttentionAddresses& addresses,
           int64_t sequence, int64_t head)
      : graph_(graph),
        is_backward_(is_backward),
        addresses_(addresses),
        sequence_(sequence),
        head_(head),
        queries_(graph.has_lengths ? integer(query_lengths, sequence) : graph.queries),
        keys_(graph.has_lengths ? integer(key_lengths, sequence) : graph.keys) {
    if (queries_ > graph.queries || keys_ > graph.keys)
      fault("was given a length beyond the graph's");
    if (queries_ > 0 && keys_ == 0) fault("was given queries without keys");
  }

  bool is_empty() const { return queries_ == 0 || keys_ == 0; }

  void forward() const {
    const Rows v = read(value);
    const Rows scores = all_scores();
    Rows attended(queries_, std::vector<double>(graph_.depth));
    Rows log_sums(queries_);
    for (int64_t i = 0; i < queries_; ++i) {
      const double highest =
          std::max(std::ranges::max(scores[i]), std::numeric_limits<double>::lowest());
      double sum = 0;
      for (const double score : scores[i]) sum += std::exp(score - highest);
      log_sums[i] = {sum != 0 ? highest + std::log(sum) : 0};
      for (int64_t j = 0; j < keys_; ++j)
        add(std::exp(scores[i][j] - log_sums[i][0]) * kept(i, j), v[j], attended[i]);
    }
    write(output, attended);
    if (graph_.has_backward) write(statistics, log_sums);
  }

  /// It adds to the keys' and values' gradients, which the heads of a group share.
  void backward(std::vector<std::vector<double>>& of_keys,
                std::vector<std::vector<double>>& of_values) const {
    const Rows q = read(query);
    const Rows k = read(key);
    const Rows v = read(value);
    const Rows attended = read(output);
    const Rows grad = read(grad_output);
    const Rows log_sums = read(statistics);
    const Rows scores = all_scores();
    Rows of_queries(queries_, std::vector<double>(graph_.depth));
    if (head_ % group() == 0) of_keys = of_values = Rows(keys_, std::vector<double>(graph_.depth));
    for (int64_t i = 0; i < queries_; ++i) {
      for (int64_t j = 0; j < keys_; ++j) {
        const double weight = std::exp(scores[i][j] - log_sums[i][0]);
        const double slope =
            graph_.scale * weight * (dot(grad[i], v[j]) * kept(i, j) - dot(grad[i], attended[i]));
        add(weight * kept(i, j), grad[i], of_values[j]);
        add(slope, k[j], of_queries[i]);
        add(slope, q[i], of_keys[j]);
      }
    }
    write(grad_query, of_queries);
    write(grad_key, of_keys);
    write(grad_value, of_values);
  }

 private:
  using enum AttentionTensor;
  using Rows = std::vector<std::vector<double>>;

  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }
  static void add(double factor, const std::vector<double>& from, std::vector<double>& to) {
    for (size_t d = 0; d < to.size(); ++d) to[d] += factor * from[d];
  }

  int64_t group() const { return graph_.heads / graph_.key_heads; }

  int64_t integer(AttentionTensor id, int64_t index) const {
    const void* address = addresses_.at(static_cast<size_t>(id));
    return id == query_lengths || id == key_lengths ? static_cast<const int32_t*>(address)[index]
                                                    : static_cast<const int64_t*>(address)[index];
  }

  Tensor view(AttentionTensor id) const {
    const auto [dtype, shape, strides, offsets] =
        graph_.operand(id, is_backward_).value_or(AttentionOperand{});
    const bool is_of_keys = id == key || id == value || id == grad_key || id == grad_value;
    const int64_t first =
        (offsets ? integer(*offsets, sequence_) : sequence_ % shape[0] * strides[0]) +
        (is_of_keys ? head_ / group() : head_ % shape[1]) * strides[1];
    return view_of(
        static_cast<std::byte*>(addresses_.at(static_cast<size_t>(id))) + first * size_of(dtype),
        dtype, {is_of_keys ? keys_ : queries_, shape[3]}, {strides[2], strides[3]});
  }

  Rows read(AttentionTensor id) const {
    const Tensor x = view(id);
    const std::vector<double> all = x.to_vector<double>();
    Rows rows;
    for (auto row = all.begin(); row != all.end(); row += x.size(1))
      rows.emplace_back(row, row + x.size(1));
    return rows;
  }

  void write(AttentionTensor id, const Rows& rows) const {
    std::vector<double> all;
    for (const std::vector<double>& row : rows) all.insert(all.end(), row.begin(), row.end());
    host_copy(tensor(all, view(id).shape()), view(id));
  }

  Rows all_scores() const {
    const Rows q = read(query);
    const Rows k = read(key);
    Rows scores =
        graph_.bias_sequences > 0 ? read(bias) : Rows(queries_, std::vector<double>(keys_));
    const int64_t reach =
        graph_.right_bound.value_or(keys_) + (graph_.bounds_from_end ? keys_ - queries_ : 0);
    for (int64_t i = 0; i < queries_; ++i) {
      scores[i].resize(keys_);
      for (int64_t j = 0; j < keys_; ++j)
        scores[i][j] = j <= i + reach ? scores[i][j] + graph_.scale * dot(q[i], k[j])
                                      : -std::numeric_limits<double>::infinity();
    }
    return scores;
  }

  /// Like cuDNN's, this is not the mask that Stretto's own kernels draw.
  double kept(int64_t i, int64_t j) const {
    if (graph_.dropout == 0) return 1;
    const int64_t element =
        ((sequence_ * graph_.heads + head_) * graph_.queries + i) * graph_.keys + j;
    const uint32_t word = philox(integer(dropout_seed, 0), element, integer(dropout_offset, 0))[0];
    return word * 0x1p-32 >= graph_.dropout ? 1 / (1.0 - graph_.dropout) : 0;
  }

  const AttentionGraph& graph_;
  bool is_backward_;
  const AttentionAddresses& addresses_;
  int64_t sequence_;
  int64_t head_;
  int64_t queries_;
  int64_t keys_;
};

class EmulatedAttention : public cuda::cudnn::AttentionPlan {
 public:
  EmulatedAttention(const AttentionGraph& graph, bool is_backward)
      : graph_(graph), is_backward_(is_backward) {}

  int64_t workspace_bytes() const override { return attention_workspace_bytes; }

  void execute(cudnnHandle_t handle, const AttentionAddresses& addresses,
               void* workspace) const override {
    const auto held = lock();
    std::vector<Pointer> pointers{{workspace, attention_workspace_bytes, 256}};
    for (size_t id = 1; id < addresses.size(); ++id) {
      const auto operand = graph_.operand(static_cast<AttentionTensor>(id), is_backward_);
      if (!operand) continue;
      // cuDNN may touch all that it is told of, unless offsets say what there is.
      const int64_t extent = operand->offsets ? 0 : views::extent(operand->shape, operand->strides);
      pointers.push_back({addresses.at(id), extent * size_of(operand->dtype), 16});
    }
    const auto run = [graph = graph_, is_backward = is_backward_, addresses] {
      std::vector<std::vector<double>> of_keys;
      std::vector<std::vector<double>> of_values;
      for (int64_t item = 0; item < graph.sequences * graph.heads; ++item) {
        const HeadPass pass(graph, is_backward, addresses, item / graph.heads, item % graph.heads);
        if (!pass.is_empty()) is_backward ? pass.backward(of_keys, of_values) : pass.forward();
      }
    };
    activity().cudnn_engines.insert(graph_.is_deterministic ? "deterministic_attention"
                                                            : "attention");
    const cudaError_t status =
        launch("cuDNN", reinterpret_cast<Handle*>(handle)->stream, pointers, run);
    require(status == cudaSuccess, "attention: cuDNN failed: {}", cudaGetErrorString(status));
  }

 private:
  AttentionGraph graph_;
  bool is_backward_;
};

}  // namespace
}  // namespace stretto::emulator::cudnn

namespace stretto::cuda::cudnn {

std::unique_ptr<AttentionPlan> plan_attention(const AttentionGraph& graph, bool is_backward,
                                              const Target& /*target*/) {
  const auto held = emulator::lock();
  const bool is_hopper = emulator::machine().compute_capability == 90;
  const std::string& refusal = emulator::machine().cudnn_refusal;
  require<Refusal>(refusal.empty(), "{}", refusal);
  require<Refusal>(!is_backward || graph.depth <= (is_hopper ? 256 : 128),
                   "the heads are too large");
  require<Refusal>(!graph.bounds_from_end || (graph.bias_sequences == 0 && graph.dropout == 0),
                   "a mask from the end goes with neither a bias nor dropout");
  require<Refusal>(!graph.is_ragged || !graph.is_deterministic || is_hopper,
                   "a deterministic gradient takes no offsets");
  ++emulator::activity().cudnn_plans;
  return std::make_unique<emulator::cudnn::EmulatedAttention>(graph, is_backward);
}

}  // namespace stretto::cuda::cudnn
