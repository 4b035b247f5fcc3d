#include <algorithm>

#include "bert/parts.h"
#include "bert/tokens.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "nn/fusion.h"
#include "row_buckets.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

/// [B, hidden_size]
Tensor pooled_tokens(BertEncoder& encoder, const Batch& whole, Pooling pooling) {
  const Batch batch = is_tracing() ? whole : cut_to_longest(whole);
  const Tensor tokens = encoder.encode(batch);
  if (pooling == Pooling::cls) return tokens.select(1, 0);
  const Tensor mask = extra_of(batch, attention_mask_key);
  if (!mask.defined()) return pooling == Pooling::mean ? tokens.mean(1) : max(tokens, 1);
  const Tensor is_real = to(mask, tokens.device()).unsqueeze(2) != 0;
  return pooling == Pooling::mean ? tokens.sum(1) / maximum(is_real.sum(1), 1)
                                  : max(where(is_real, tokens, -INFINITY), 1);
}

/// It has an output for each token, and works out only those that are scored.
class TokenModel : public Bert {
 public:
  Tensor forward_batch(const Batch& batch) override {
    const bool has_labels = batch.targets.defined() && !bucketed_rows(batch).defined();
    return logits_of(has_labels ? encoder().encode(batch, scored(batch).places)
                                : encoder().encode(batch));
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
    result.targets = to(tensor(tokens.labels), encoder().word_embeddings().device());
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

 protected:
  using Bert::Bert;
  virtual Tensor logits_of(const Tensor& hidden) const = 0;

 private:
  static ScoredTokens scored(const Batch& batch) {
    require(has_token_targets(batch),
            "bert: a batch needs integer token ids [B, T], and a label for each as its targets");
    return ScoredTokens(batch.targets);
  }

  static Tensor token_losses(const Tensor& outputs, const ScoredTokens& tokens) {
    return cross_entropy(outputs, to(tensor(tokens.labels), outputs.device()),
                         {.reduction = Reduction::none});
  }
};

class MaskedLanguageModel : public TokenModel {
 public:
  explicit MaskedLanguageModel(const BertOptions& options)
      : TokenModel(options, "ForMaskedLM"),
        transform_(add_module("", std::make_shared<HeadTransform>(options))),
        bias_(add_parameter(names_of(options).token_bias, zeros({options.vocab_size}))) {
    initialize_as_bert(*transform_, options.initializer_range);
    allow_capture();
  }

  std::string task() const override { return "masked_language_modeling"; }

 private:
  Tensor logits_of(const Tensor& hidden) const override {
    return stretto::linear(transform_(hidden), encoder().word_embeddings(), bias_);
  }

  Child transform_;
  Tensor bias_;
};

class TokenClassifier : public TokenModel {
 public:
  explicit TokenClassifier(const BertOptions& o) : TokenModel(o, "ForTokenClassification") {
    if (is_modern(o)) transform_ = add_module("", std::make_shared<HeadTransform>(o));
    const bool has_own_rate = o.classifier_dropout && o.model_type != BertFamily::distilbert;
    dropout_ = add_module("dropout", dropout(has_own_rate ? o.classifier_dropout.value_or(0)
                                                          : o.hidden_dropout_prob));
    classifier_ = add_module("classifier", linear({o.hidden_size, o.num_labels}));
    initialize_as_bert(*classifier_, o.initializer_range);
    allow_capture();
  }

  std::optional<std::string> classifier_head() const override { return "classifier."; }
  std::string task() const override { return "tagging"; }

 private:
  Tensor logits_of(const Tensor& hidden) const override {
    return classifier_(dropout_(transform_ ? transform_(hidden) : hidden));
  }

  Child transform_;
  Child dropout_;
  Child classifier_;
};

class SequenceClassifier : public Bert {
 public:
  explicit SequenceClassifier(const BertOptions& o) : Bert(o, "ForSequenceClassification") {
    pooler_ = is_modern(o) ? add_module("", std::make_shared<HeadTransform>(o))
                           : add_module(names_of(o).pooler, linear({o.hidden_size, o.hidden_size}));
    dropout_ = add_module("dropout", dropout(o.classifier_dropout.value_or(o.hidden_dropout_prob)));
    classifier_ = add_module(names_of(o).classifier, linear({o.hidden_size, o.num_labels}));
    initialize_as_bert(*pooler_, o.initializer_range);
    initialize_as_bert(*classifier_, o.initializer_range);
    if (o.classifier_pooling == Pooling::cls) allow_capture();
  }

  Tensor forward_batch(const Batch& batch) override {
    const BertFamily family = options().model_type;
    const Pooling pooling = options().classifier_pooling;
    Tensor x =
        pooling == Pooling::cls ? first_tokens(batch) : pooled_tokens(encoder(), batch, pooling);
    x = pooler_(family == BertFamily::roberta ? dropout_(x) : x);
    if (!is_modern(options()))
      x = family == BertFamily::distilbert ? stretto::relu(x) : stretto::tanh(x);
    return classifier_(dropout_(x));
  }

  std::optional<std::string> head() const override {
    return std::string(names_of(options()).classifier) + ".";
  }
  std::optional<std::string> classifier_head() const override {
    return options().num_labels > 1 ? head() : std::nullopt;
  }
  std::string task() const override { return classifier_head() ? "classification" : "regression"; }

  Tensor loss_weight(const Batch& batch) const override {
    const bool is_dense = batch.targets.defined() && is_floating(batch.targets.dtype());
    return is_dense && classifier_head() ? sum(batch.targets) : Model::loss_weight(batch);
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
    if (options().classifier_pooling != Pooling::cls) return std::nullopt;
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
    if (is_tracing()) return encoder().encode_firsts(batch);
    return bucketed_rows(batch).defined() ? encoder().encode(batch)
                                          : encoder().encode(batch, first_places(batch));
  }

  Child pooler_;
  Child dropout_;
  Child classifier_;
};

class TextEmbedder : public Bert {
 public:
  TextEmbedder(const BertOptions& options, const PoolingOptions& pooling)
      : Bert(options, "Model"), pooling_(pooling) {}

  Tensor forward_batch(const Batch& batch) override {
    Tensor firsts = embedded(batch);
    const Tensor seconds = extra_of(batch, pair_ids_key);
    if (!seconds.defined()) return firsts;
    return stack(
        {firsts, embedded({seconds, {}, {{attention_mask_key, extra_of(batch, pair_mask_key)}}})},
        1);
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    return multiple_negatives_ranking_loss(outputs, batch.targets);
  }
  bool compares_samples() const override { return true; }
  std::string task() const override { return "embedding"; }

 private:
  Tensor embedded(const Batch& batch) const {
    const Tensor pooled = pooled_tokens(encoder(), batch, pooling_.pooling);
    return pooling_.normalize ? normalize(pooled) : pooled;
  }

  PoolingOptions pooling_;
};

}  // namespace

std::vector<std::string> enum_names(Pooling /*any*/) { return {"cls", "mean", "max"}; }

std::vector<Option> PoolingOptions::describe() {
  return {{"pooling", pooling, "The first token's vector, or the mean or the maximum of all"},
          {"normalize", normalize, "Scale each embedding to length 1"}};
}

Bert::Bert(const BertOptions& options, std::string kind)
    : options_(options),
      kind_(std::move(kind)),
      encoder_(add_module(names_of(options).encoder, std::make_shared<BertEncoder>(options))) {
  encoder_->allow_capture();  // Only here, since the heads bucket their batches.
}

std::shared_ptr<Bert> bert_mlm(const BertOptions& options) {
  return std::make_shared<MaskedLanguageModel>(options);
}

std::shared_ptr<Bert> bert_classification(const BertOptions& options) {
  return std::make_shared<SequenceClassifier>(options);
}

std::shared_ptr<Bert> bert_tagging(const BertOptions& options) {
  return std::make_shared<TokenClassifier>(options);
}

std::shared_ptr<Bert> bert_embedding(const BertOptions& options, const PoolingOptions& pooling) {
  return std::make_shared<TextEmbedder>(options, pooling);
}

}  // namespace stretto::nn
