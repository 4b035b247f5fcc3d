#include "core/check.h"
#include "core/token_batch.h"
#include "decoders/tokens.h"
#include "frozen_linear.h"
#include "nn/fusion.h"
#include "row_buckets.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/decoders.h"

namespace stretto::nn {
namespace {

void check_next_tokens(const Batch& batch) {
  require<UsageError>(
      has_token_targets(batch),
      "a decoder's batch needs integer token ids [B, T], and the token that follows "
      "each as its targets");
}

/// [B, T, ...], with zeros at the other places.
Tensor put_in_places(const Tensor& values, const Tensor& places, const Shape& tokens) {
  Shape shape = values.shape();
  shape[0] = tokens.numel() + 1;
  return index_add(zeros(shape, options_of(values)), 0, places, values)
      .slice(0, 0, tokens.numel())
      .unflatten(0, tokens);
}

}  // namespace

Tensor Decoder::fused_states(const Tensor& tokens, const CausalAttention& attention) {
  // For a few tokens on the CPU, tracing would cost more than fusion saves.
  const stretto::detail::CompiledCall compiled(
      nullptr, !is_tracing() && (tokens.numel() > 16 || !tokens.device().is_cpu()));
  return hidden_states(tokens, attention);
}

Decoder::WantedStates Decoder::wanted_states(const Batch& batch) {
  if (!is_ragged(batch)) {
    const CausalAttention attention(batch.inputs, extra_of(batch, attention_mask_key));
    return {fused_states(batch.inputs, attention).flatten(0, 1),
            {},
            batch.targets.defined() ? batch.targets.flatten() : Tensor()};
  }
  const DecoderRows rows = DecoderRows::of(batch);
  const Tensor hidden = fused_states(rows.ids, {rows.positions, rows.sequences, rows.length});
  return {index_select(hidden.squeeze(0), 0, rows.wanted_rows), rows.places, rows.labels};
}

Tensor Decoder::logits_of(const Tensor& hidden) const {
  const Tensor logits = head_ ? head_(hidden) : frozen_linear(hidden, {tied_weight_});
  return logit_cap_ ? stretto::tanh(logits / *logit_cap_) * *logit_cap_ : logits;
}

Tensor Decoder::losses_of(const WantedStates& states, Reduction reduction) const {
  Tensor weight = tied_weight_;
  if (head_) {
    const auto* frozen = as_fusable<FrozenLinear>(head_);
    const bool is_plain =
        as_fusable<Linear>(head_) != nullptr || (frozen != nullptr && !frozen->has_adapter());
    if (!is_plain) return cross_entropy(logits_of(states.hidden), states.labels, {reduction});
    weight = head_->parameters()[0];
  }
  return linear_cross_entropy(states.hidden,
                              autocast_type() ? weight : to(weight, states.hidden.dtype()),
                              states.labels, {.reduction = reduction, .logit_cap = logit_cap_});
}

Tensor Decoder::forward_batch(const Batch& batch) {
  if (!extra_of(batch, position_ids_key).defined())
    return logits_of(fused_states(
        batch.inputs, CausalAttention(batch.inputs, extra_of(batch, attention_mask_key))));
  const WantedStates states = wanted_states({batch.inputs, {}, batch.extras});
  return logits_of(put_in_places(states.hidden, states.places, batch.inputs.shape()));
}

Tensor Decoder::loss(const Tensor& outputs, const Batch& batch) {
  check_next_tokens(batch);
  return cross_entropy(outputs.flatten(0, 1), batch.targets.flatten(), {Reduction::sum}) /
         maximum(loss_weight(batch), 1);
}

Outputs Decoder::named_outputs(const Batch& batch) {
  if (!batch.targets.defined()) return {forward_batch(batch)};
  check_next_tokens(batch);
  require<UsageError>(
      !batch.extras.contains(is_chosen_key) || !is_grad_enabled(),
      "preference pairs need the algorithm dpo, or the rejected answers would be learned too");
  return {{},
          {{cross_entropy_key,
            losses_of(wanted_states(batch), Reduction::sum) / maximum(loss_weight(batch), 1)}}};
}

Losses Decoder::named_losses(const Outputs& outputs, const Batch& batch) {
  return {{"total",
           outputs.main.defined() ? loss(outputs.main, batch) : outputs.at(cross_entropy_key)}};
}

Tensor Decoder::token_losses(const Batch& batch) {
  check_next_tokens(batch);
  const WantedStates states = wanted_states(batch);
  const Tensor losses = losses_of(states, Reduction::none);
  return states.places.defined() ? put_in_places(losses, states.places, batch.inputs.shape())
                                 : losses.unflatten(0, batch.inputs.shape());
}

std::optional<BucketedBatch> Decoder::bucketed(const Batch& batch) const {
  if (!is_ragged(batch) || !has_token_targets(batch)) return std::nullopt;
  return BucketedBatch{DecoderTokens(batch).bucketed(batch)};
}

std::optional<double> Decoder::flops_per_batch(const Batch& batch) const {
  // A weight takes part in a product in each pass, and in one more for its own gradient.
  const auto flops_of = [](const Tensor& x) {
    return static_cast<double>(x.dim() == 2 ? x.numel() : 0) * (x.requires_grad() ? 6 : 4);
  };
  double in_head = head_ ? 0 : flops_of(tied_weight_);
  double in_blocks = 0;
  for (const auto& [name, child] : children()) {
    if (dynamic_cast<const Embedding*>(child.get().get()) != nullptr) continue;
    for (const Tensor& parameter : child->parameters())
      (head_ && child.get() == head_.get() ? in_head : in_blocks) += flops_of(parameter);
  }
  const DecoderTokens tokens(batch);
  double flops = in_head * static_cast<double>(tokens.wanted_rows.size()) +
                 in_blocks * static_cast<double>(tokens.ids.size());
  for (const int64_t length : tokens.lengths)
    flops += 12 * static_cast<double>(attention_width() * length * length);
  return flops;
}

Tensor Decoder::next_logits(const Tensor& tokens, KeyValueCache& cache,
                            std::optional<int64_t> sequence) {
  const NoGrad no_grad;
  return logits_of(fused_states(tokens, CausalAttention(tokens, cache, sequence)).select(1, -1));
}

void Decoder::cap_logits(std::optional<double> cap) {
  require<UsageError>(cap.value_or(1) > 0, "a cap on logits must be positive, not {}",
                      cap.value_or(0));
  logit_cap_ = cap;
  note_change();
}

}  // namespace stretto::nn
