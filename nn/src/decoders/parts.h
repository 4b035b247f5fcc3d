#pragma once

#include <memory>

#include "skip_init.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/options.h"
#include "stretto/nn/initializers.h"

namespace stretto::nn {

inline const OptionRules size_rules{Range::between(1, 1 << 24)};
inline const OptionRules depth_rules{Range::between(1, 1 << 12)};

/// Keeps a place for a norm, which surgery may put there.
class NoNorm : public Module {
 public:
  NoNorm() { allow_capture(); }
  Tensor forward(const Tensor& x) override { return x; }
};

/// In the type of the `norm`, since a frozen table may have fewer bits. Under autocast to bfloat16
/// the sums between the blocks have that type; float16 could overflow there.
inline Tensor embedded(const Child& table, const Tensor& ids, const Child& norm) {
  if (autocast_type() == DType::bfloat16) return table(ids).to(DType::bfloat16);
  const Tensors parameters = norm->parameters();
  return parameters.empty() ? table(ids) : table(ids).to(parameters[0].dtype());
}

/// A file may hold a tied weight under the head's name too, or only there. A head that differs
/// from the embeddings stays, and so is refused as unexpected.
inline void merge_tied_head(StateDict& weights, const std::string& embeddings) {
  const auto head = weights.find("lm_head.weight");
  if (head == weights.end()) return;
  const Tensor& own = weights.try_emplace(embeddings, head->second).first->second;
  if (own.shape() == head->second.shape() && (own == head->second).all().item<bool>())
    weights.erase(head);
}

/// Builds a layer whose weights start normal, and whose biases start at 0.
template <class Layer, class Options>
std::shared_ptr<Layer> with_normal_weights(const Options& options, double deviation) {
  auto layer = std::make_shared<Layer>(options);
  if (is_skipping_init()) return layer;
  const NoGrad no_grad;
  for (const Tensor& parameter : layer->parameters())
    parameter.dim() > 1 ? normal_(parameter, 0, deviation) : fill_(parameter, 0);
  return layer;
}

}  // namespace stretto::nn
