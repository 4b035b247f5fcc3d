#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cudnn/attention_graph.h"
#include "stretto/core/kernels/attention.h"

namespace stretto::cuda::cudnn {

/// Throws a Refusal if cuDNN could take them on no GPU.
void check_attention_operands(const kernels::Attention& k);

/// The graphs that would do the work under the calling thread's policy, the best first. Lengths are
/// rounded up in the first, so that texts of many lengths share it. Throws a Refusal if there is
/// none.
std::vector<AttentionGraph> graphs_for(const kernels::Attention& k);

struct AttentionPlans {
  AttentionGraph graph;
  std::unique_ptr<AttentionPlan> forward{};
  std::unique_ptr<AttentionPlan> backward{};  ///< If the graph has that pass.
  std::string refusal{};                      ///< If not empty, it has neither.
  std::mutex in_use{};
};

/// Remembers one GPU's plans, and cuDNN's refusals. It plans both passes or neither, because cuDNN
/// draws a mask of its own for dropout.
class AttentionPlanner {
 public:
  /// Throws a Refusal if none of the graphs has plans.
  std::shared_ptr<AttentionPlans> plans_for(const kernels::Attention& k, const Target& target);

  /// Of single passes, so far.
  int64_t compilations() const { return compilations_; }

 private:
  std::shared_ptr<AttentionPlans> make(const AttentionGraph& graph, const Target& target);

  std::mutex mutex_;
  std::map<AttentionGraph, std::shared_ptr<AttentionPlans>> known_;
  int64_t compilations_ = 0;
};

}  // namespace stretto::cuda::cudnn
