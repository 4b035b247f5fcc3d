#include "cudnn/attention_graph.h"

namespace stretto::cuda::cudnn {

std::unique_ptr<AttentionPlan> plan_attention(const AttentionGraph& /*graph*/, bool /*is_backward*/,
                                              const Target& /*target*/) {
  throw Refusal(
      "this build lacks cudnn-frontend 1.35; run scripts/install-cudnn-frontend, and build again");
}

}  // namespace stretto::cuda::cudnn
