#include "bert/parts.h"
#include "bert/tokens.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "nn/fusion.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {

void initialize_as_bert(const Module& root, double deviation) {
  for (const auto& [name, parameter] : root.named_parameters()) {
    if (parameter.dim() == 2) normal_(parameter, 0, deviation);
    if (name.ends_with("bias")) fill_(parameter.detach(), 0);
  }
}

BertLayer::BertLayer(const BertOptions& options)
    : attention_(add_module("attention.self", std::make_shared<SelfAttention>(SelfAttentionOptions{
                                                  options.hidden_size, options.num_attention_heads,
                                                  options.attention_probs_dropout_prob}))),
      projection_(
          add_module("attention.output.dense", linear({options.hidden_size, options.hidden_size}))),
      norm_(add_module("attention.output.LayerNorm",
                       layer_norm({options.hidden_size, options.layer_norm_eps}))),
      dropout_(add_module("attention.output.dropout", dropout(options.hidden_dropout_prob))),
      feed_forward_(
          add_module("", std::make_shared<FeedForward>(FeedForwardOptions{
                             options.hidden_size, options.intermediate_size, options.hidden_act,
                             options.hidden_dropout_prob, options.layer_norm_eps}))) {
  allow_capture();
}

Tensor BertLayer::forward(const Tensor& x, const PackedSequences& sequences,
                          const Tensor& wanted_rows) {
  const auto wanted = [&](const Tensor& rows) {
    return wanted_rows.defined() ? index_select(rows, 0, wanted_rows) : rows;
  };
  const Tensor context = attention_(x, sequences);
  const Tensor projected = projection_(wanted(context));
  return feed_forward_(add_and_normalize(norm_, dropout_, projected, wanted(x)));
}

BertEncoder::BertEncoder(const BertOptions& options) : options_(checked("bert", options)) {
  const int64_t width = options.hidden_size;
  const auto words = embedding({options.vocab_size, width, options.pad_token_id});
  word_weight_ = words->weight();
  words_ = add_module("embeddings.word_embeddings", words);
  positions_ = add_module("embeddings.position_embeddings",
                          embedding({options.max_position_embeddings, width}));
  types_ =
      add_module("embeddings.token_type_embeddings", embedding({options.type_vocab_size, width}));
  norm_ = add_module("embeddings.LayerNorm", layer_norm({width, options.layer_norm_eps}));
  dropout_ = add_module("embeddings.dropout", dropout(options.hidden_dropout_prob));
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) {
    layers_.push_back(
        add_module(fmt::format("encoder.layer.{}", i), std::make_shared<BertLayer>(options)));
  }
  initialize_as_bert(*this, options.initializer_range);
  fill_(select(word_weight_.detach(), 0, options.pad_token_id), 0);
}

void BertEncoder::check_width(int64_t width) const {
  if (const auto* table = dynamic_cast<const Embedding*>(positions_.get().get())) {
    require(width <= table->weight().size(0),
            "bert: the rows have {} tokens, and max_position_embeddings is {}", width,
            table->weight().size(0));
  }
}

Tensor BertEncoder::run(const BertTokens& tokens, const Tensor& wanted_rows) {
  const Device device = word_weight_.device();
  const auto sent = [&](const Tensor& values) { return to(values, device); };
  if (tokens.ids.numel() == 0 || (wanted_rows.defined() && wanted_rows.numel() == 0))
    return words_(sent(tensor(std::vector<int64_t>())));

  const Tensor words = words_(sent(tokens.ids));
  const Tensor typed = words + types_(sent(tokens.types));
  Tensor x = add_and_normalize(norm_, {}, typed, positions_(sent(tokens.positions)));
  // The norms keep their input's type, so from here on the rows stay in 16 bits.
  if (const auto narrow = autocast_type(); narrow && x.dtype() == DType::float32)
    x = to(x, *narrow);
  x = dropout_(x);

  const PackedSequences sequences = tokens.sequences(device);
  for (const Child& layer : layers_) {
    x = ChildOf<BertLayer>(layer)(x, sequences, &layer == &layers_.back() ? wanted_rows : Tensor());
  }
  return x;
}

Tensor BertEncoder::forward(const Batch& batch) {
  const BertTokens tokens(batch, options_);
  if (const Tensor wanted = bucketed_rows(batch); wanted.defined()) return run(tokens, wanted);
  check_width(tokens.width);
  const Tensor rows = run(tokens, {});
  const Tensor after_zeros = pad(rows, {0, 0, 1, 0});
  const Tensor picks = to(tokens.row_at + 1, rows.device());
  return stretto::embedding(picks, after_zeros);
}

Tensor BertEncoder::forward(const Batch& batch, const std::vector<int64_t>& places) {
  if (is_tracing())
    return index_select(stretto::flatten(forward(batch), 0, 1), 0,
                        to(tensor(places), word_weight_.device()));
  const BertTokens tokens(batch, options_);
  check_width(tokens.width);
  return run(tokens, to(tensor(tokens.rows_of(places)), word_weight_.device()));
}

Batch BertEncoder::bucketed(const Batch& batch, const std::vector<int64_t>& places,
                            bool has_filler) const {
  const BertTokens tokens(batch, options_);
  check_width(tokens.width);
  return tokens.bucketed(batch, places, has_filler, word_weight_.device());
}

}  // namespace stretto::nn
