#include <cmath>

#include "bert/parts.h"
#include "core/check.h"
#include "nn/fusion.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {

ModulePtr bert_norm(const BertOptions& options) {
  return layer_norm({options.hidden_size, options.layer_norm_eps, true, !is_modern(options)});
}

BertLayer::BertLayer(const BertOptions& o) {
  const bool is_distilled = o.model_type == BertFamily::distilbert;
  SelfAttentionOptions attention{o.hidden_size, o.num_attention_heads,
                                 o.attention_probs_dropout_prob};
  FeedForwardOptions feed_forward{o.hidden_size, o.intermediate_size, o.hidden_act,
                                  o.hidden_dropout_prob, o.layer_norm_eps};
  if (is_distilled) {
    attention.names = {"q_lin", "k_lin", "v_lin"};
    feed_forward.names = {"ffn.lin1", "ffn.lin2", "output_layer_norm"};
  }
  attention_ = add_module(is_distilled ? "attention" : "attention.self",
                          std::make_shared<SelfAttention>(attention));
  projection_ = add_module(is_distilled ? "attention.out_lin" : "attention.output.dense",
                           linear({o.hidden_size, o.hidden_size}));
  norm_ = add_module(is_distilled ? "sa_layer_norm" : "attention.output.LayerNorm", bert_norm(o));
  if (!is_distilled)
    dropout_ = add_module("attention.output.dropout", dropout(o.hidden_dropout_prob));
  feed_forward_ = add_module("", std::make_shared<FeedForward>(feed_forward));
  allow_capture();
}

Tensor BertLayer::forward(const Tensor& x, const PackedSequences& sequences,
                          const Tensor& wanted_rows) {
  const Tensor projected = projection_(rows_among(attention_(x, sequences), wanted_rows));
  return feed_forward_(add_and_normalize(norm_, dropout_, projected, rows_among(x, wanted_rows)));
}

ModernAttention::ModernAttention(const BertOptions& o, const Tensor& positions,
                                 PackedSequences sequences)
    : sequences(std::move(sequences)),
      global(positions, o.hidden_size / o.num_attention_heads, {o.global_rope_theta}),
      local(positions, o.hidden_size / o.num_attention_heads, {o.local_rope_theta}) {
  const int64_t reach = o.local_attention / 2;
  if (this->sequences.longest() <= reach + 1 && !is_tracing()) return;
  const Tensor columns = arange(this->sequences.longest(), {DType::float32, positions.device()});
  window = where((columns.unsqueeze(1) - columns).abs() > reach, -INFINITY,
                 zeros({}, options_of(columns)));
}

ModernBertLayer::ModernBertLayer(const BertOptions& o, int64_t number)
    : options_(o), is_local_(number % o.global_attn_every_n_layers != 0) {
  require<UsageError>(o.hidden_size % o.num_attention_heads == 0,
                      "attention: {} heads do not divide a hidden_size of {}",
                      o.num_attention_heads, o.hidden_size);
  // The first layer's input has just been normalized.
  if (number > 0) attention_norm_ = add_module("attn_norm", bert_norm(o));
  project_ = add_module("attn.Wqkv", linear({o.hidden_size, 3 * o.hidden_size, false}));
  mix_ = add_module("attn.Wo", linear({o.hidden_size, o.hidden_size, false}));
  mlp_norm_ = add_module("mlp_norm", bert_norm(o));
  widen_ = add_module("mlp.Wi", linear({o.hidden_size, 2 * o.intermediate_size, false}));
  narrow_ = add_module("mlp.Wo", linear({o.intermediate_size, o.hidden_size, false}));
  allow_capture();
}

Tensor ModernBertLayer::forward(const Tensor& x, const ModernAttention& shared,
                                const Tensor& wanted_rows) const {
  const auto dropped = [&](const Tensor& y, double p) {
    return stretto::dropout(y, p, is_training());
  };
  const double p = options_.attention_probs_dropout_prob;
  const Tensors parts = project_(attention_norm_ ? attention_norm_(x) : x)
                            .unflatten(1, {3, options_.num_attention_heads, -1})
                            .unbind(1);
  const Rotation& rotate = is_local_ ? shared.local : shared.global;
  AttentionOptions how{.dropout = is_training() ? p : 0};
  if (is_local_ && shared.window.defined()) how.bias = shared.window.to(parts[0].dtype());
  const Tensor context =
      attention(rotate(parts[0]), rotate(parts[1]), parts[2], shared.sequences, how).flatten(1);
  const Tensor y = rows_among(x, wanted_rows) + dropped(mix_(rows_among(context, wanted_rows)), p);
  const Tensors halves = widen_(mlp_norm_(y)).unflatten(1, {2, -1}).unbind(1);
  return y + narrow_(dropped(activate(options_.hidden_act, halves[0]) * halves[1],
                             options_.hidden_dropout_prob));
}

HeadTransform::HeadTransform(const BertOptions& o)
    : activation_(is_modern(o) || o.model_type == BertFamily::roberta ? Activation::gelu
                                                                      : o.hidden_act),
      dense_(
          add_module(names_of(o).transform, linear({o.hidden_size, o.hidden_size, !is_modern(o)}))),
      norm_(add_module(names_of(o).transform_norm, bert_norm(o))) {
  allow_capture();
}

Tensor HeadTransform::forward(const Tensor& x) { return norm_(activate(dense_, activation_, x)); }

}  // namespace stretto::nn
