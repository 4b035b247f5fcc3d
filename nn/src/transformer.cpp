#include "stretto/nn/transformer.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/pager.h"
#include "core/profiling.h"
#include "nn/fusion.h"
#include "stretto/autograd/operation.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"
#include "stretto/runtime/launch.h"

namespace stretto::nn {
namespace {

/// Their outputs side by side, from one product; undefined if they cannot be joined. A GPU gains
/// more from the larger product than it loses by copying the weights, and a CPU does not. The tape
/// would keep that copy of a sharded model's.

Tensor joined_linears(std::initializer_list<Child> layers, const Tensor& x) {
  std::vector<const Linear*> plain;
  for (const Child& layer : layers) plain.push_back(as_fusable<Linear>(layer));
  const auto fits = [&](const Linear* one) {
    return one != nullptr && one->bias().defined() && !is_paged(one->weight()) &&
           one->weight().shape() == plain.front()->weight().shape();
  };
  if (x.device().is_cpu() || !std::ranges::all_of(plain, fits)) return {};
  Tensors weights;
  Tensors biases;
  for (const Linear* one : plain) {
    weights.push_back(one->weight());
    biases.push_back(one->bias());
  }
  autocast_inputs(AutocastRule::narrow, weights);
  autocast_inputs(AutocastRule::narrow, biases);
  return stretto::linear(x, concatenate(weights), concatenate(biases));
}

}  // namespace

std::vector<std::string> enum_names(Activation /*any*/) {
  return {"gelu", "gelu_new", "relu", "silu"};
}

Tensor activate(Activation activation, const Tensor& x) {
  switch (activation) {
    case Activation::gelu_new: return stretto::gelu_tanh(x);
    case Activation::relu: return stretto::relu(x);
    case Activation::silu: return stretto::silu(x);
    case Activation::gelu: break;
  }
  return stretto::gelu(x);
}

Tensor activate(const Child& linear, Activation activation, const Tensor& x) {
  const Linear* plain = activation == Activation::gelu ? as_fusable<Linear>(linear) : nullptr;
  if (plain == nullptr) return activate(activation, linear(x));
  const RunningModule running(plain);
  return linear_gelu(x, plain->weight(), plain->bias());
}

Tensor add_and_normalize(const Child& norm, const Child& dropout, const Tensor& x,
                         const Tensor& residual) {
  auto* plain = as_fusable<LayerNorm>(norm);
  if (plain == nullptr) return norm((dropout ? dropout(x) : x) + residual);
  const Dropout* fusable = dropout ? as_fusable<Dropout>(dropout) : nullptr;
  const Tensor input = dropout && fusable == nullptr ? dropout(x) : x;
  const RunningModule running(plain);
  return plain->forward(input, residual,
                        fusable != nullptr && fusable->is_training() ? fusable->p() : 0);
}

SelfAttention::SelfAttention(const SelfAttentionOptions& options) : options_(options) {
  const int64_t width = options.hidden_size;
  require<UsageError>(options.num_heads > 0 && width % options.num_heads == 0,
                      "attention: {} heads do not divide a hidden_size of {}", options.num_heads,
                      width);
  query_ = add_module(options.names[0], linear({width, width}));
  key_ = add_module(options.names[1], linear({width, width}));
  value_ = add_module(options.names[2], linear({width, width}));
  allow_capture();
}

Tensor SelfAttention::forward(const Tensor& x, const PackedSequences& sequences) {
  const int64_t heads = options_.num_heads;
  AttentionOptions how{.causal = options_.causal, .dropout = is_training() ? options_.dropout : 0};
  if (uses_alibi_) {
    how.alibi_slopes = uploaded(x.device(), DType::float32, {heads}, [heads](const Tensor& host) {
      std::ranges::copy(alibi_slopes(heads).to_vector(), host.mutable_data<float>());
    });
  }
  const Shape by_head{x.size(0), heads, options_.hidden_size / heads};
  if (const Tensor joined = joined_linears({query_, key_, value_}, x); joined.defined())
    return reshape(attention(reshape(joined, {x.size(0), 3, heads, by_head[2]}), sequences, how),
                   x.shape());
  const Tensor query = reshape(query_(x), by_head);
  const Tensor key = reshape(key_(x), by_head);
  const Tensor value = reshape(value_(x), by_head);
  return reshape(attention(query, key, value, sequences, how), x.shape());
}

FeedForward::FeedForward(const FeedForwardOptions& options)
    : options_(options),
      widen_(
          add_module(options.names[0], linear({options.hidden_size, options.intermediate_size}))),
      narrow_(
          add_module(options.names[1], linear({options.intermediate_size, options.hidden_size}))),
      norm_(
          add_module(options.names[2], layer_norm({options.hidden_size, options.layer_norm_eps}))),
      dropout_(add_module("output.dropout", dropout(options.dropout))) {
  allow_capture();
}

Tensor FeedForward::forward(const Tensor& x) {
  return add_and_normalize(norm_, dropout_, narrow_(activate(widen_, options_.activation, x)), x);
}

GatedMlp::GatedMlp(const GatedMlpOptions& options)
    : gate_(add_module("gate_proj",
                       linear({options.hidden_size, options.intermediate_size, options.bias}))),
      up_(add_module("up_proj",
                     linear({options.hidden_size, options.intermediate_size, options.bias}))),
      down_(add_module("down_proj",
                       linear({options.intermediate_size, options.hidden_size, options.bias}))),
      activate_(add_module("act_fn", silu())) {
  allow_capture();
}

Tensor GatedMlp::forward(const Tensor& x) {
  const Tensor gate = activate_(gate_(x));
  return down_(gate * up_(x));
}

}  // namespace stretto::nn
