#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stretto/core/batch.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// What a trainer trains. Supply `forward` and `loss`.
class Model : public Module {
 public:
  /// The mean over the batch.
  virtual Tensor loss(const Tensor& outputs, const Batch& batch) = 0;

  /// Override this instead of `forward` if the model needs the batch's extras.
  virtual Tensor forward_batch(const Batch& batch) { return forward(batch.inputs); }
};

using ModelPtr = std::shared_ptr<Model>;

// Both losses take logits [N, K], and labels [N] or dense targets [N, K].

/// The mean cross-entropy. With dense targets the sum is divided by theirs, as Composer does.
Tensor soft_cross_entropy(const Tensor& logits, const Tensor& targets);
/// Each class as a yes-or-no question: summed over the classes, and averaged over the samples.
Tensor one_vs_all_cross_entropy(const Tensor& logits, const Tensor& targets);

enum class ClassifierLoss : uint8_t { soft_cross_entropy, binary_cross_entropy_with_logits };

std::vector<std::string> enum_names(ClassifierLoss);

/// A model from any module that returns logits. Its parameters keep their names.
ModelPtr classifier(ModulePtr network, ClassifierLoss loss = ClassifierLoss::soft_cross_entropy);

}  // namespace stretto::nn
