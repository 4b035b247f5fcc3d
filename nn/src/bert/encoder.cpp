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

/// One of a batch's extras; all `usual` if it has none.
Tensor extra_or(const Batch& batch, const char* key, int64_t usual) {
  const auto found = batch.extras.find(key);
  if (found == batch.extras.end() || !found->second.defined())
    return full(batch.inputs.shape(), static_cast<double>(usual),
                {DType::int64, is_tracing() ? batch.inputs.device() : Device::cpu()});
  require(found->second.shape() == batch.inputs.shape(),
          "bert: the token ids have shape {}, and the {} {}", batch.inputs.shape(), key,
          found->second.shape());
  return found->second;
}

}  // namespace

/// A batch as rows, one for each token, with each sequence's real tokens together.
struct BertEncoder::Tokens {
  Tokens(const Batch& batch, const BertOptions& options) {
    require(has_token_inputs(batch), "bert: the inputs must be integer token ids [B, T]{}",
            batch.inputs.defined()
                ? fmt::format(", not {} of shape {}", batch.inputs.dtype(), batch.inputs.shape())
                : "");
    width = batch.inputs.size(1);
    const Tensor all_types = extra_or(batch, token_type_ids_key, 0);
    const Tensor mask = extra_or(batch, attention_mask_key, 1);
    is_tracing() ? move_padding_last(batch.inputs, all_types, mask)
                 : drop_padding(batch.inputs, all_types, mask, options);
  }

  void drop_padding(const Tensor& batch_ids, const Tensor& batch_types, const Tensor& batch_mask,
                    const BertOptions& options) {
    const std::vector<int64_t> all_ids = read_on_host(batch_ids).to_vector<int64_t>();
    const std::vector<int64_t> all_types = read_on_host(batch_types).to_vector<int64_t>();
    const std::vector<int64_t> mask = read_on_host(batch_mask).to_vector<int64_t>();
    std::vector<int64_t> real_ids;
    std::vector<int64_t> real_types;
    std::vector<int64_t> columns;
    std::vector<int64_t> rows(mask.size(), -1);
    lengths.resize(batch_ids.size(0));
    for (int64_t place = 0; place < std::ssize(mask); ++place) {
      if (mask[place] == 0) continue;
      require(all_ids[place] >= 0 && all_ids[place] < options.vocab_size,
              "bert: the token id {} is outside the vocab_size of {}", all_ids[place],
              options.vocab_size);
      require(all_types[place] >= 0 && all_types[place] < options.type_vocab_size,
              "bert: the token type {} is outside the type_vocab_size of {}", all_types[place],
              options.type_vocab_size);
      rows[place] = std::ssize(real_ids);
      real_ids.push_back(all_ids[place]);
      real_types.push_back(all_types[place]);
      columns.push_back(place % width);
      ++lengths[place / width];
    }
    ids = tensor(real_ids);
    types = tensor(real_types);
    positions = tensor(columns);
    row_at = tensor(rows, batch_ids.shape());
  }

  /// A trace cannot read the mask, and so keeps a row for the padding too.
  void move_padding_last(const Tensor& batch_ids, const Tensor& batch_types, const Tensor& mask) {
    const Tensor is_real = mask != 0;
    const Tensor order = argsort(to(logical_not(is_real), DType::int64), 1);
    const auto in_order = [&](const Tensor& x) {
      return stretto::flatten(gather(where(is_real, x, 0), 1, order));
    };
    ids = in_order(batch_ids);
    types = in_order(batch_types);
    positions = stretto::flatten(order);
    padded_lengths = sum(is_real, 1);
    const Tensor first_rows = unsqueeze(arange(mask.size(0), {.device = mask.device()}) * width, 1);
    row_at = where(is_real, first_rows + argsort(order, 1), -1);
  }

  PackedSequences sequences(Device device) const {
    return padded_lengths.defined() ? PackedSequences(stretto::to(padded_lengths, device), width)
                                    : PackedSequences(lengths, device);
  }

  int64_t width;
  Tensor ids;
  Tensor types;
  Tensor positions;
  Tensor row_at;  ///< For each place in the batch; -1 for padding.
  std::vector<int64_t> lengths;
  Tensor padded_lengths;  ///< In place of those, if the rows include padding.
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
  const auto sent = [&](const Tensor& values) { return to(values, device); };
  if (tokens.ids.numel() == 0 || (wanted_rows.defined() && wanted_rows.numel() == 0))
    return words_(sent(tensor(std::vector<int64_t>())));

  if (const auto* table = dynamic_cast<const Embedding*>(positions_.get().get())) {
    require(tokens.width <= table->weight().size(0),
            "bert: the rows have {} tokens, and max_position_embeddings is {}", tokens.width,
            table->weight().size(0));
  }
  const Tensor words = words_(sent(tokens.ids));
  const Tensor typed = words + types_(sent(tokens.types));
  Tensor x = dropout_(add_and_normalize(norm_, {}, typed, positions_(sent(tokens.positions))));

  const PackedSequences sequences = tokens.sequences(device);
  for (const Child& layer : layers_) {
    x = ChildOf<BertLayer>(layer)(x, sequences, &layer == &layers_.back() ? wanted_rows : Tensor());
  }
  return x;
}

Tensor BertEncoder::forward(const Batch& batch) {
  const Tokens tokens(batch, options_);
  const Tensor rows = run(tokens, {});
  const Tensor after_zeros = pad(rows, {0, 0, 1, 0});
  const Tensor picks = to(tokens.row_at + 1, rows.device());
  return stretto::embedding(picks, after_zeros);
}

Tensor BertEncoder::forward(const Batch& batch, const std::vector<int64_t>& places) {
  if (is_tracing())
    return index_select(stretto::flatten(forward(batch), 0, 1), 0,
                        to(tensor(places), word_weight_.device()));
  const Tokens tokens(batch, options_);
  const std::vector<int64_t> row_at = tokens.row_at.to_vector<int64_t>();
  std::vector<int64_t> rows;
  rows.reserve(places.size());
  for (const int64_t place : places) {
    require(place >= 0 && place < std::ssize(row_at),
            "bert: the place {} is outside token ids of shape {}", place, batch.inputs.shape());
    require(rows.emplace_back(row_at[place]) >= 0,
            "bert: an output is wanted for token {} of row {}, which the {} marks as padding",
            place % tokens.width, place / tokens.width, attention_mask_key);
  }
  return run(tokens, to(tensor(rows), word_weight_.device()));
}

}  // namespace stretto::nn
