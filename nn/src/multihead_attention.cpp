#include "stretto/nn/multihead_attention.h"

#include <cmath>

#include "core/check.h"
#include "initial_values.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/nn/layers.h"

namespace stretto::nn {
namespace {

Tensor xavier_initial(int64_t outputs, int64_t inputs) {
  return uniform_initial({outputs, inputs}, std::sqrt(6 / static_cast<double>(outputs + inputs)));
}

Tensor additive(const Tensor& mask, DType dtype) {
  require(mask.dtype() == DType::boolean || is_floating(mask.dtype()),
          "multihead_attention: a mask must be boolean or floating-point, not {}", mask.dtype());
  return mask.dtype() == DType::boolean ? where(mask, -INFINITY, zeros({}, {dtype, mask.device()}))
                                        : to(mask, dtype);
}

}  // namespace

MultiheadAttention::MultiheadAttention(const MultiheadAttentionOptions& options)
    : options_(options) {
  const int64_t channels = options.embed_dim;
  require<UsageError>(channels > 0 && options.num_heads > 0 && channels % options.num_heads == 0,
                      "multihead_attention: {} heads do not divide an embed_dim of {}",
                      options.num_heads, channels);
  require<UsageError>(options.dropout >= 0 && options.dropout <= 1,
                      "multihead_attention: the dropout {} is not in [0, 1]", options.dropout);
  const int64_t of_keys = options.kdim.value_or(channels);
  const int64_t of_values = options.vdim.value_or(channels);
  if (of_keys == channels && of_values == channels) {
    joined_weight_ = add_parameter("in_proj_weight", xavier_initial(3 * channels, channels));
  } else {
    separate_weights_ = {add_parameter("q_proj_weight", xavier_initial(channels, channels)),
                         add_parameter("k_proj_weight", xavier_initial(channels, of_keys)),
                         add_parameter("v_proj_weight", xavier_initial(channels, of_values))};
  }
  if (options.bias) joined_bias_ = add_parameter("in_proj_bias", zeros({3 * channels}));
  const std::shared_ptr<Linear> out = linear({channels, channels, options.bias});
  if (options.bias) fill_(out->bias().detach(), 0);
  out_ = add_module("out_proj", out);
  allow_capture();
}

void MultiheadAttention::check_inputs(const Tensor& query, const Tensor& key,
                                      const Tensor& value) const {
  const int64_t channels = options_.embed_dim;
  const int batch = options_.batch_first ? 0 : 1;
  const auto fits = [&](const Tensor& x, int64_t size) {
    return x.dim() == 3 && x.size(2) == size && x.size(batch) == query.size(batch);
  };
  require(fits(query, channels) && fits(key, options_.kdim.value_or(channels)) &&
              (!value.defined() || (fits(value, options_.vdim.value_or(channels)) &&
                                    value.size(1 - batch) == key.size(1 - batch))),
          "multihead_attention: needs [{}, C] with {}, {} and {} channels, not a query {}, a key "
          "{} and a value {}",
          options_.batch_first ? "N, T" : "T, N", channels, options_.kdim.value_or(channels),
          options_.vdim.value_or(channels), query.shape(), key.shape(),
          value.defined() ? value.shape() : Shape());
}

/// [N, T, heads, D], of the queries, the keys or the values.
Tensor MultiheadAttention::heads_of(const Tensor& x, int which) const {
  const int64_t channels = options_.embed_dim;
  const auto own = [&](const Tensor& all) {
    return all.defined() ? all.narrow(0, which * channels, channels) : all;
  };
  const Tensor y = stretto::linear(
      x, joined_weight_.defined() ? own(joined_weight_) : separate_weights_.at(which),
      own(joined_bias_));
  return (options_.batch_first ? y : y.transpose(0, 1))
      .unflatten(2, {options_.num_heads, channels / options_.num_heads});
}

Tensor MultiheadAttention::bias_of(const AttentionMasks& masks, const Tensor& queries,
                                   const Tensor& keys) const {
  const int64_t batch = queries.size(0);
  const int64_t heads = options_.num_heads;
  const DType dtype = promote(queries.dtype(), DType::float32);
  Tensor bias;
  if (const Tensor& mask = masks.attn_mask; mask.defined()) {
    const Shape each{queries.size(1), keys.size(1)};
    const Shape all{batch * heads, each[0], each[1]};
    require(mask.shape() == each || mask.shape() == all,
            "multihead_attention: attn_mask must have shape {} or {}, not {}", each, all,
            mask.shape());
    bias = additive(mask.dim() == 2 ? mask : mask.unflatten(0, {batch, heads}), dtype);
  }
  if (const Tensor& mask = masks.key_padding_mask; mask.defined()) {
    const Shape shape{batch, keys.size(1)};
    require(mask.shape() == shape,
            "multihead_attention: key_padding_mask must have shape {}, not {}", shape,
            mask.shape());
    const Tensor padding = additive(mask.reshape({batch, 1, 1, shape[1]}), dtype);
    bias = bias.defined() ? bias + padding : padding;
  }
  return bias;
}

Tensor MultiheadAttention::weights_of(const Tensor& queries, const Tensor& keys,
                                      const AttentionMasks& masks) const {
  Tensor scores =
      einsum("bihd,bjhd->bhij", {queries / std::sqrt(static_cast<double>(queries.size(3))), keys});
  if (const Tensor bias = bias_of(masks, queries, keys); bias.defined()) scores = scores + bias;
  if (masks.is_causal)
    scores = scores.masked_fill(
        ones({queries.size(1), keys.size(1)}, {DType::boolean, scores.device()}).triu(1),
        -INFINITY);
  const Tensor sees_nothing = all(scores == -INFINITY, -1, true);
  return where(sees_nothing, 0, where(sees_nothing, 0, scores).softmax(-1));
}

Tensor MultiheadAttention::weights(const Tensor& query, const Tensor& key,
                                   const AttentionMasks& masks) const {
  check_inputs(query, key, {});
  return weights_of(heads_of(query, 0), heads_of(key, 1), masks);
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttentionMasks& masks) const {
  check_inputs(query, key, value);
  const Tensor queries = heads_of(query, 0);
  const Tensor keys = heads_of(key, 1);
  const Tensor values = heads_of(value, 2);
  const double p = is_training() ? options_.dropout : 0;
  Tensor attended;
  if (queries.size(3) <= kernels::largest_attention_head) {
    const Tensor bias = bias_of(masks, queries, keys);
    attended =
        attention(queries, keys, values, {.causal = masks.is_causal, .dropout = p, .bias = bias});
  } else {
    const Tensor shares = stretto::dropout(weights_of(queries, keys, masks), p);
    attended = einsum("bhij,bjhd->bihd", {shares.to(values.dtype()), values});
  }
  const Tensor result = out_(attended.flatten(2));
  return options_.batch_first ? result : result.transpose(0, 1);
}

std::shared_ptr<MultiheadAttention> multihead_attention(const MultiheadAttentionOptions& options) {
  return std::make_shared<MultiheadAttention>(options);
}

}  // namespace stretto::nn
