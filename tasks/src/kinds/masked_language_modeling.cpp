#include <algorithm>

#include "builtin.h"
#include "core/check.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "kinds/guesses.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {
namespace {

class MaskedLanguageModeling : public Task {
 public:
  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    require<UsageError>(has_token_targets(batch),
                        "masked_language_modeling: a batch needs integer token ids [B, T], and a "
                        "label for each as its targets");
    const Tensor labels = to(tensor(ScoredTokens(batch.targets).labels), outputs.device());
    return cross_entropy(outputs, labels, {.reduction = Reduction::sum}) /
           std::max<int64_t>(labels.numel(), 1);
  }

  std::vector<MetricPtr> metrics() const override {
    return {metrics::masked_accuracy(), metrics::language_cross_entropy(),
            metrics::language_perplexity()};
  }

  /// Fills in each mask. `logits` are [T, vocabulary].
  Prediction predict(const Tensor& logits, const PredictionContext& context) const override {
    const data::TokenizerPtr& tokenizer = context.tokenizer;
    require<UsageError>(tokenizer && tokenizer->special().mask != data::SpecialTokens::none,
                        "masked_language_modeling needs a tokenizer with a mask token");
    const int64_t mask_id = tokenizer->special().mask;
    const std::string& mask = tokenizer->tokens().at(mask_id);
    const std::vector<int64_t> ids = context.prepared.to_vector<int64_t>();
    std::string filled = context.input;
    std::vector<Prediction> masks;
    size_t at = 0;
    for (int64_t place = 0; place < std::ssize(ids); ++place) {
      if (ids[place] != mask_id) continue;
      // A model may have more rows than the vocabulary has tokens.
      const Tensor known = slice(select(logits, 0, place), 0, 0, tokenizer->size());
      masks.push_back(best_guesses(known, "token", tokenizer->tokens(), context));
      std::string word = tokenizer->text_of(masks.back().get<int64_t>("index"));
      at = filled.find(mask, at);
      if (at == std::string::npos) continue;  // The input spells the mask in another way.
      // A byte-level token has the space before it.
      if (word.starts_with(' ') && (at == 0 || filled[at - 1] == ' ')) word.erase(0, 1);
      filled.replace(at, mask.size(), word);
      at += word.size();
    }
    require<UsageError>(
        !masks.empty(), "{} has no {} to fill{}", in_quotes(context.input), mask,
        context.input.find(mask) != std::string::npos ? " within max_seq_len tokens" : "");
    return Prediction().set("output", filled).set("masks", masks);
  }
};

}  // namespace

TaskPtr masked_language_modeling() { return std::make_shared<MaskedLanguageModeling>(); }

void add_masked_language_modeling(Registry& registry) {
  registry.tasks.add<MaskedLanguageModeling>(
      {"masked_language_modeling", "The tokens that have been masked in a text"});
}

}  // namespace stretto::tasks
