#include "stretto/nn/causal_attention.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {
namespace {

void check_token_rows(const Tensor& tokens) {
  require(tokens.dim() == 2 && tokens.numel() > 0 && !is_floating(tokens.dtype()),
          "a decoder needs integer token ids [B, T], not {} of shape {}", tokens.dtype(),
          tokens.shape());
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t sequences) {
  require<UsageError>(sequences > 0, "a cache needs at least one sequence, not {}", sequences);
  lengths_.resize(sequences);
}

void KeyValueCache::keep(const std::vector<int64_t>& sequences) {
  std::vector<int64_t> lengths;
  for (const int64_t sequence : sequences) {
    require<UsageError>(sequence >= 0 && sequence < std::ssize(lengths_),
                        "the cache has no sequence {} among {}", sequence, lengths_.size());
    lengths.push_back(lengths_[sequence]);
  }
  for (Layer& layer : layers_) {
    for (Tensor* stored : {&layer.keys, &layer.values})
      *stored = (*stored)[tensor(sequences).to(stored->device())];
  }
  lengths_ = std::move(lengths);
}

CausalAttention::CausalAttention(const Tensor& tokens, const Tensor& mask) {
  check_token_rows(tokens);
  length_ = tokens.size(1);
  positions_ = arange(length_, {.device = tokens.device()}).unsqueeze(0);
  if (!mask.defined()) return;
  require(mask.shape() == tokens.shape(),
          "an attention mask of shape {} does not fit tokens of shape {}", mask.shape(),
          tokens.shape());
  hidden_keys_ = (mask == 0).reshape({tokens.size(0), 1, 1, length_});
}

CausalAttention::CausalAttention(Tensor positions, const PackedSequences& sequences, int64_t length)
    : positions_(std::move(positions)), length_(length), packed_(sequences) {}

CausalAttention::CausalAttention(const Tensor& tokens, KeyValueCache& cache,
                                 std::optional<int64_t> sequence)
    : cache_(&cache), sequence_(sequence) {
  check_token_rows(tokens);
  require(!is_grad_enabled(), "a cache holds no gradients; use it within a NoGrad scope");
  std::vector<int64_t>& lengths = cache.lengths_;
  if (lengths.size() == 1) sequence_ = sequence.value_or(0);
  if (sequence_) {
    require(*sequence_ >= 0 && *sequence_ < std::ssize(lengths) && tokens.size(0) == 1,
            "tokens of shape {} cannot go to sequence {} of {}", tokens.shape(), *sequence_,
            lengths.size());
    positions_ =
        (arange(tokens.size(1), {.device = tokens.device()}) + lengths[*sequence_]).unsqueeze(0);
    length_ = lengths[*sequence_] += tokens.size(1);
  } else {
    require(tokens.shape() == Shape{std::ssize(lengths), 1},
            "a cache of {} sequences takes one token for each, not shape {}", lengths.size(),
            tokens.shape());
    positions_ = tensor(lengths).to(tokens.device()).unsqueeze(1);
    for (int64_t& length : lengths) length_ = std::max(length_, ++length);
  }
}

Tensor CausalAttention::append(Tensor& stored, const Tensor& fresh) const {
  if (!stored.defined() || stored.size(1) < length_) {
    // Zeros, since a shorter sequence's unused keys still pass through some kernels.
    const Tensor larger = zeros({std::ssize(cache_->lengths_), round_up(length_ + length_ / 2, 64),
                                 fresh.size(2), fresh.size(3)},
                                options_of(fresh));
    if (stored.defined()) copy_(larger.narrow(1, 0, stored.size(1)), stored);
    stored = larger;
  }
  Tensor seen = (sequence_ ? stored.narrow(0, *sequence_, 1) : stored).narrow(1, 0, length_);
  if (sequence_) {
    copy_(seen.narrow(1, length_ - fresh.size(1), fresh.size(1)), fresh);
  } else {
    seen[{arange(seen.size(0), {.device = seen.device()}).unsqueeze(1), positions_}] = fresh;
  }
  return seen;
}

Tensor CausalAttention::operator()(int64_t layer, const Tensor& query, const Tensor& key,
                                   const Tensor& value, AttentionOptions options,
                                   std::optional<int64_t> window) const {
  Tensor hidden = hidden_keys_;
  if (const int64_t keys = packed_ ? packed_->longest() : length_;
      window && (keys > *window || is_tracing())) {
    const Tensor columns = arange(keys, {.device = query.device()});
    const Tensor distances =
        (packed_ ? columns.unsqueeze(0) : positions_).unsqueeze(1).unsqueeze(-1) - columns;
    hidden = hidden.defined() ? hidden | (distances >= *window) : distances >= *window;
  }
  if (hidden.defined())
    options.bias = where(hidden, -INFINITY,
                         options.bias.defined() ? options.bias : zeros({}, options_of(query)));
  options.causal = cache_ == nullptr || sequence_;
  if (packed_)
    return attention(query.squeeze(0), key.squeeze(0), value.squeeze(0), *packed_, options)
        .unsqueeze(0);
  if (cache_ == nullptr) return attention(query, key, value, options);

  if (sequence_) {
    options.query_offset = length_ - query.size(1);
  } else {
    options.key_lengths = positions_.flatten() + 1;
  }
  cache_->layers_.resize(std::max<size_t>(cache_->layers_.size(), layer + 1));
  auto& [keys, values] = cache_->layers_[layer];
  return attention(query, append(keys, key), append(values, value), options);
}

Tensor CausalAttention::operator()(int64_t layer, const Tensor& joined,
                                   AttentionOptions options) const {
  if (cache_ != nullptr || hidden_keys_.defined() || is_tracing()) {
    const Tensors parts = joined.unbind(2);
    return (*this)(layer, parts[0], parts[1], parts[2], std::move(options));
  }
  options.causal = true;
  const PackedSequences sequences =
      packed_ ? *packed_ : PackedSequences(std::vector(joined.size(0), length_), joined.device());
  return attention(joined.flatten(0, 1), sequences, options).unflatten(0, {joined.size(0), -1});
}

}  // namespace stretto::nn
