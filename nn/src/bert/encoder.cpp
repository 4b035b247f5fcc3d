#include "bert/parts.h"
#include "bert/tokens.h"
#include "blocks.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "nn/fusion.h"
#include "skip_init.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {

void initialize_as_bert(const Module& root, double deviation) {
  if (is_skipping_init()) return;
  for (const auto& [name, parameter] : root.named_parameters()) {
    if (parameter.dim() == 2) normal_(parameter, 0, deviation);
    if (name.ends_with("bias")) fill_(parameter.detach(), 0);
  }
}

BertEncoder::BertEncoder(const BertOptions& options) : options_(checked("bert", options)) {
  const int64_t width = options.hidden_size;
  const auto words = embedding({options.vocab_size, width, options.pad_token_id});
  word_weight_ = words->weight();
  words_ = add_module(names_of(options).words, words);
  if (!is_modern(options)) {
    positions_ = add_module("embeddings.position_embeddings",
                            embedding({options.max_position_embeddings, width}));
    if (options.model_type != BertFamily::distilbert)
      types_ = add_module("embeddings.token_type_embeddings",
                          embedding({options.type_vocab_size, width}));
  }
  norm_ = add_module(is_modern(options) ? "embeddings.norm" : "embeddings.LayerNorm",
                     bert_norm(options));
  dropout_ = add_module("embeddings.dropout", dropout(options.hidden_dropout_prob));
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) {
    layers_.push_back(add_module(fmt::format("{}.{}", names_of(options).layers, i),
                                 is_modern(options)
                                     ? ModulePtr(std::make_shared<ModernBertLayer>(options, i))
                                     : std::make_shared<BertLayer>(options)));
  }
  if (is_modern(options)) final_norm_ = add_module("final_norm", bert_norm(options));
  initialize_as_bert(*this, options.initializer_range);
  if (!is_skipping_init()) fill_(select(word_weight_.detach(), 0, options.pad_token_id), 0);
}

void BertEncoder::check_width(int64_t width) const {
  if (!positions_) return;
  if (const auto* table = dynamic_cast<const Embedding*>(positions_.get().get())) {
    require(width <= table->weight().size(0) - options_.first_position(),
            "bert: the rows have {} tokens, and max_position_embeddings is {}", width,
            table->weight().size(0));
  }
}

Tensor BertEncoder::embed(const BertTokens& tokens) const {
  const auto sent = [&](const Tensor& values) { return to(values, word_weight_.device()); };
  Tensor x = words_(sent(tokens.ids));
  if (types_) x = x + types_(sent(tokens.types));
  x = positions_ ? add_and_normalize(norm_, {}, x, positions_(sent(tokens.positions))) : norm_(x);
  // BERT's norms keep their input's type, so from here on its rows stay in 16 bits.
  if (const auto narrow = autocast_type(); narrow && positions_ && x.dtype() == DType::float32)
    x = to(x, *narrow);
  return dropout_(x);
}

Tensor BertEncoder::run(const BertTokens& tokens, const Tensor& wanted_rows) {
  const Device device = word_weight_.device();
  if (tokens.ids.numel() == 0 || (wanted_rows.defined() && wanted_rows.numel() == 0))
    return words_(to(tensor(std::vector<int64_t>()), device));
  const auto wanted_of = [&](const Child& layer) {
    return &layer == &layers_.back() ? wanted_rows : Tensor();
  };
  Tensor x = embed(tokens);
  const PackedSequences sequences = tokens.sequences(device);
  if (!is_modern(options_)) {
    for (const Child& layer : layers_)
      x = call_block(ChildOf<BertLayer>(layer), x, sequences, wanted_of(layer));
    return x;
  }
  const ModernAttention shared(options_, to(tokens.positions, device), sequences);
  for (const Child& layer : layers_)
    x = call_block(ChildOf<ModernBertLayer>(layer), x, shared, wanted_of(layer));
  return final_norm_(x);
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

Tensor BertEncoder::encode_firsts(const Batch& batch) {
  const auto firsts_of = [this](const Batch& given) {
    const BertTokens tokens(given, options_);
    check_width(tokens.width);
    const Tensor rows = to(select(tokens.row_at, 1, 0), word_weight_.device());
    // A first token that is padding has no output, so it gets an index that is an error.
    return run(tokens, where(rows >= 0, rows, INT32_MAX));
  };
  return call_as(*this, firsts_of, batch);
}

Batch BertEncoder::bucketed(const Batch& batch, const std::vector<int64_t>& places,
                            bool has_filler) const {
  const BertTokens tokens(batch, options_);
  check_width(tokens.width);
  return tokens.bucketed(batch, places, has_filler, word_weight_.device());
}

}  // namespace stretto::nn
