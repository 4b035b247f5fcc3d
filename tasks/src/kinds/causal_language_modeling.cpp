#include "builtin.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {
namespace {

class CausalLanguageModeling : public Task {
 public:
  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    require<UsageError>(has_token_targets(batch),
                        "causal_language_modeling: a batch needs integer token ids [B, T], and the "
                        "token that follows each as its targets");
    const Tensor labels = batch.targets.flatten();
    return cross_entropy(outputs.flatten(0, 1), labels, {Reduction::sum}) /
           maximum(sum(labels != unscored_label), 1);
  }

  std::vector<MetricPtr> metrics() const override {
    return {metrics::language_cross_entropy(), metrics::language_perplexity()};
  }

  Prediction predict(const Tensor& /*logits*/,
                     const PredictionContext& /*context*/) const override {
    fail<UsageError>("a language model answers through stretto generate, or a TextGenerator");
  }
};

}  // namespace

TaskPtr causal_language_modeling() { return std::make_shared<CausalLanguageModeling>(); }

void add_causal_language_modeling(Registry& registry) {
  registry.tasks.add<CausalLanguageModeling>(
      {"causal_language_modeling", "The token that comes next in a text"});
}

}  // namespace stretto::tasks
