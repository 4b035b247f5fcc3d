#include <algorithm>

#include "bert/parts.h"
#include "core/check.h"
#include "core/token_batch.h"
#include "nn/fusion.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

/// Of one of a batch's extras; all `usual` if it has none.
std::vector<int64_t> extra_values(const Batch& batch, const char* key, int64_t usual) {
  const auto found = batch.extras.find(key);
  if (found == batch.extras.end() || !found->second.defined())
    return std::vector(batch.inputs.numel(), usual);
  require(found->second.shape() == batch.inputs.shape(),
          "bert: the token ids have shape {}, and the {} {}", batch.inputs.shape(), key,
          found->second.shape());
  return read_on_host(found->second).to_vector<int64_t>();
}

}  // namespace

/// A batch without its padding.
struct BertEncoder::Tokens {
  Tokens(const Batch& batch, const BertOptions& options) {
    require(has_token_inputs(batch), "bert: the inputs must be integer token ids [B, T]{}",
            batch.inputs.defined()
                ? fmt::format(", not {} of shape {}", batch.inputs.dtype(), batch.inputs.shape())
                : "");
    const std::vector<int64_t> all_ids = read_on_host(batch.inputs).to_vector<int64_t>();
    const std::vector<int64_t> all_types = extra_values(batch, token_type_ids_key, 0);
    const std::vector<int64_t> mask = extra_values(batch, attention_mask_key, 1);
    width = batch.inputs.size(1);
    lengths.resize(batch.inputs.size(0));
    row_at.resize(mask.size(), -1);
    for (int64_t place = 0; place < std::ssize(mask); ++place) {
      if (mask[place] == 0) continue;
      require(all_ids[place] >= 0 && all_ids[place] < options.vocab_size,
              "bert: the token id {} is outside the vocab_size of {}", all_ids[place],
              options.vocab_size);
      require(all_types[place] >= 0 && all_types[place] < options.type_vocab_size,
              "bert: the token type {} is outside the type_vocab_size of {}", all_types[place],
              options.type_vocab_size);
      row_at[place] = std::ssize(ids);
      ids.push_back(all_ids[place]);
      types.push_back(all_types[place]);
      positions.push_back(place % width);
      ++lengths[place / width];
    }
  }

  int64_t width;
  std::vector<int64_t> ids;
  std::vector<int64_t> types;
  std::vector<int64_t> positions;
  std::vector<int64_t> lengths;
  std::vector<int64_t> row_at;  ///< For each place in the batch; -1 for padding.
};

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
                             options.hidden_dropout_prob, options.layer_norm_eps}))) {}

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

Tensor BertEncoder::run(const Tokens& tokens, const Tensor& wanted_rows) {
  const Device device = word_weight_.device();
  const auto sent = [&](const std::vector<int64_t>& values) { return to(tensor(values), device); };
  if (tokens.ids.empty() || (wanted_rows.defined() && wanted_rows.numel() == 0))
    return words_(sent({}));

  if (const auto* table = dynamic_cast<const Embedding*>(positions_.get().get())) {
    require(tokens.width <= table->weight().size(0),
            "bert: the rows have {} tokens, and max_position_embeddings is {}", tokens.width,
            table->weight().size(0));
  }
  const Tensor words = words_(sent(tokens.ids));
  const Tensor typed = words + types_(sent(tokens.types));
  Tensor x = dropout_(add_and_normalize(norm_, {}, typed, positions_(sent(tokens.positions))));

  const PackedSequences sequences(tokens.lengths, device);
  for (const Child& layer : layers_) {
    x = ChildOf<BertLayer>(layer)(x, sequences, &layer == &layers_.back() ? wanted_rows : Tensor());
  }
  return x;
}

Tensor BertEncoder::forward(const Batch& batch) {
  const Tokens tokens(batch, options_);
  const Tensor rows = run(tokens, {});
  const Tensor after_zeros = pad(rows, {0, 0, 1, 0});
  const Tensor picks = to(tensor(tokens.row_at, batch.inputs.shape()) + 1, rows.device());
  return stretto::embedding(picks, after_zeros);
}

Tensor BertEncoder::forward(const Batch& batch, const std::vector<int64_t>& places) {
  const Tokens tokens(batch, options_);
  std::vector<int64_t> rows;
  rows.reserve(places.size());
  for (const int64_t place : places) {
    require(place >= 0 && place < std::ssize(tokens.row_at),
            "bert: the place {} is outside token ids of shape {}", place, batch.inputs.shape());
    require(rows.emplace_back(tokens.row_at[place]) >= 0,
            "bert: an output is wanted for token {} of row {}, which the {} marks as padding",
            place % tokens.width, place / tokens.width, attention_mask_key);
  }
  return run(tokens, to(tensor(rows), word_weight_.device()));
}

}  // namespace stretto::nn
