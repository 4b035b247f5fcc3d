#include <algorithm>

#include "bert/parts.h"
#include "bert/tokens.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "nn/fusion.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

class MaskedLanguageModel : public Bert {
 public:
  explicit MaskedLanguageModel(const BertOptions& options)
      : Bert(options, "BertForMaskedLM"),
        transform_(add_module("cls.predictions.transform.dense",
                              linear({options.hidden_size, options.hidden_size}))),
        norm_(add_module("cls.predictions.transform.LayerNorm",
                         layer_norm({options.hidden_size, options.layer_norm_eps}))),
        bias_(add_parameter("cls.predictions.bias", zeros({options.vocab_size}))) {
    initialize_as_bert(*transform_, options.initializer_range);
    allow_capture();
  }

  Tensor forward_batch(const Batch& batch) override {
    const bool has_labels = batch.targets.defined() && !bucketed_rows(batch).defined();
    const Tensor hidden =
        has_labels ? encoder().encode(batch, scored(batch).places) : encoder().encode(batch);
    return stretto::linear(norm_(activate(transform_, options().hidden_act, hidden)),
                           encoder().word_embeddings(), bias_);
  }

  /// The mean over the scored tokens, or 0 if there are none.
  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    if (bucketed_rows(batch).defined())
      return cross_entropy(outputs, batch.targets, {.reduction = Reduction::sum}) /
             maximum(loss_weight(batch), 1);
    return sum(token_losses(outputs, scored(batch))) / std::max<int64_t>(outputs.size(0), 1);
  }

  /// Its targets are the labels of the outputs' rows.
  std::optional<BucketedBatch> bucketed(const Batch& batch) const override {
    ScoredTokens tokens = scored(batch);
    Batch result = encoder().bucketed(batch, tokens.places, true);
    tokens.labels.resize(bucketed_rows(result).numel(), unscored_label);
    result.targets = to(tensor(tokens.labels), bias_.device());
    return BucketedBatch{result, std::ssize(tokens.places)};
  }

  Tensor sample_losses(const Tensor& outputs, const Batch& batch) override {
    const ScoredTokens tokens = scored(batch);
    const Tensor losses = token_losses(outputs, tokens);
    std::vector<int64_t> rows = tokens.places;
    for (int64_t& row : rows) row /= batch.inputs.size(1);
    const Tensor index = to(tensor(rows), losses.device());
    const Tensor nothing = zeros({batch.size()}, options_of(losses));
    return scatter_add(nothing, 0, index, losses) /
           maximum(scatter_add(nothing, 0, index, ones_like(losses)), 1);
  }

 private:
  static ScoredTokens scored(const Batch& batch) {
    require(
        has_token_targets(batch),
        "bert_mlm: a batch needs integer token ids [B, T], and a label for each as its targets");
    return ScoredTokens(batch.targets);
  }

  static Tensor token_losses(const Tensor& outputs, const ScoredTokens& tokens) {
    return cross_entropy(outputs, to(tensor(tokens.labels), outputs.device()),
                         {.reduction = Reduction::none});
  }

  Child transform_;
  Child norm_;
  Tensor bias_;
};

class SequenceClassifier : public Bert {
 public:
  explicit SequenceClassifier(const BertOptions& options)
      : Bert(options, "BertForSequenceClassification"),
        pooler_(
            add_module("bert.pooler.dense", linear({options.hidden_size, options.hidden_size}))),
        dropout_(add_module(
            "dropout", dropout(options.classifier_dropout.value_or(options.hidden_dropout_prob)))),
        classifier_(add_module("classifier", linear({options.hidden_size, options.num_labels}))) {
    initialize_as_bert(*pooler_, options.initializer_range);
    initialize_as_bert(*classifier_, options.initializer_range);
    allow_capture();
  }

  Tensor forward_batch(const Batch& batch) override {
    return classifier_(dropout_(stretto::tanh(pooler_(first_tokens(batch)))));
  }

  std::optional<std::string> classifier_head() const override {
    return options().num_labels > 1 ? std::optional("classifier.") : std::nullopt;
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return options().num_labels == 1 ? mean(sample_losses(outputs, batch))
                                     : soft_cross_entropy(outputs, batch.targets);
  }

  Tensor sample_losses(const Tensor& outputs, const Batch& batch) override {
    if (options().num_labels > 1)
      return cross_entropy(outputs, batch.targets, {.reduction = Reduction::none});
    return mse_loss(stretto::flatten(outputs), stretto::flatten(batch.targets), Reduction::none);
  }

  std::optional<BucketedBatch> bucketed(const Batch& batch) const override {
    return BucketedBatch{encoder().bucketed(batch, first_places(batch), false)};
  }

 private:
  static std::vector<int64_t> first_places(const Batch& batch) {
    std::vector<int64_t> firsts;
    for (int64_t row = 0; has_token_inputs(batch) && row < batch.size(); ++row)
      firsts.push_back(row * batch.inputs.size(1));
    return firsts;
  }

  Tensor first_tokens(const Batch& batch) const {
    if (is_tracing()) return traced_first_tokens(batch);
    return bucketed_rows(batch).defined() ? encoder().encode(batch)
                                          : encoder().encode(batch, first_places(batch));
  }

  /// A list of places would tie a trace to its batch size.
  Tensor traced_first_tokens(const Batch& batch) const {
    Tensor firsts = select(encoder().encode(batch), 1, 0);
    const auto mask = batch.extras.find(attention_mask_key);
    if (mask == batch.extras.end() || !mask->second.defined()) return firsts;
    // A first token that is padding has no output, so it gets an index that is an error.
    return index_select(firsts, 0,
                        where(select(mask->second, 1, 0) != 0,
                              arange(batch.size(), {.device = firsts.device()}), -1));
  }

  Child pooler_;
  Child dropout_;
  Child classifier_;
};

}  // namespace

Bert::Bert(const BertOptions& options, std::string architecture)
    : options_(options),
      architecture_(std::move(architecture)),
      encoder_(add_module("bert", std::make_shared<BertEncoder>(options))) {
  encoder_->allow_capture();  // Only here, since the heads bucket their batches.
}

std::shared_ptr<Bert> bert_mlm(const BertOptions& options) {
  return std::make_shared<MaskedLanguageModel>(options);
}

std::shared_ptr<Bert> bert_classification(const BertOptions& options) {
  return std::make_shared<SequenceClassifier>(options);
}

}  // namespace stretto::nn
