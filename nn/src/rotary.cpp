#include "stretto/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::nn {
namespace {

/// From 0 for a pair of channels that keeps its frequency, to 1 for one that is slowed by the whole
/// factor.
double share_slowed(int64_t pair, double frequency, int64_t head_dim, const RotaryOptions& o) {
  const double turns_at_frequency_one =
      static_cast<double>(o.original_max_position_embeddings) / (2 * std::numbers::pi);
  if (o.rope_type == RopeScaling::llama3) {
    const double turns = turns_at_frequency_one * frequency;
    return std::clamp((o.high_freq_factor - turns) / (o.high_freq_factor - o.low_freq_factor), 0.0,
                      1.0);
  }
  if (o.rope_type != RopeScaling::yarn) return o.rope_type == RopeScaling::linear ? 1 : 0;
  const auto size = static_cast<double>(head_dim);
  const auto pair_with = [&](double turns) {
    return size * std::log(turns_at_frequency_one / turns) / (2 * std::log(o.rope_theta));
  };
  const double first = std::max(std::floor(pair_with(o.beta_fast)), 0.0);
  const double last = std::min(std::ceil(pair_with(o.beta_slow)), size - 1);
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 0.001 : last - first),
                    0.0, 1.0);
}

}  // namespace

std::vector<std::string> enum_names(RopeScaling) { return {"default", "linear", "llama3", "yarn"}; }

std::vector<Option> RotaryOptions::describe() {
  const OptionRules positive{Range::above(0)};
  return {{"rope_theta", rope_theta, "The base of the rotary frequencies", {Range::above(1)}},
          {"rope_type", rope_type, "How they are lowered for a longer context"},
          {"factor", factor, "By how much", {Range::at_least(1)}},
          {"original_max_position_embeddings",
           original_max_position_embeddings,
           "For llama3 and yarn: the context before that",
           {Range::at_least(0)}},
          {"low_freq_factor", low_freq_factor,
           "For llama3: channels with fewer turns in it are slowed", positive},
          {"high_freq_factor", high_freq_factor, "For llama3: those with more stay", positive},
          {"beta_fast", beta_fast, "For yarn: channels with more turns in it stay", positive},
          {"beta_slow", beta_slow, "For yarn: those with fewer are slowed", positive},
          {"attention_factor", attention_factor,
           "For yarn: scales queries and keys; by default 1 + 0.1 ln(factor)", positive}};
}

std::vector<float> rotary_frequencies(int64_t head_dim, const RotaryOptions& options) {
  require<UsageError>(head_dim > 0 && head_dim % 2 == 0,
                      "rotary positions need heads of an even size, not {}", head_dim);
  const bool is_yarn = options.rope_type == RopeScaling::yarn;
  const bool is_llama3 = options.rope_type == RopeScaling::llama3;
  require<UsageError>(options.original_max_position_embeddings > 0 || (!is_yarn && !is_llama3),
                      "this rope_type needs original_max_position_embeddings");
  require<UsageError>(!is_llama3 || options.high_freq_factor > options.low_freq_factor,
                      "high_freq_factor must be above low_freq_factor");
  std::vector<float> frequencies(head_dim / 2);
  for (int64_t pair = 0; pair < head_dim / 2; ++pair) {
    const double frequency = std::pow(
        options.rope_theta, -2 * static_cast<double>(pair) / static_cast<double>(head_dim));
    const double share = share_slowed(pair, frequency, head_dim, options);
    frequencies[pair] = static_cast<float>(frequency * (1 - share + share / options.factor));
  }
  return frequencies;
}

Rotation::Rotation(const Tensor& positions, int64_t head_dim, const RotaryOptions& options) {
  // The first half of the channels turns the other way, which gives its sines their minus sign.
  const Tensor frequencies = uploaded(
      positions.device(), DType::float32, {2, head_dim / 2},
      [values = rotary_frequencies(head_dim, options)](const Tensor& host) {
        auto* first_half = host.mutable_data<float>();
        std::ranges::copy(values, std::ranges::transform(values, first_half, std::negate()).out);
      });
  const Tensor angles =
      positions.to(DType::float32).unsqueeze(-1).unsqueeze(-1).unsqueeze(-1) * frequencies;
  cosines_ = angles.cos();
  sines_ = angles.sin();
  if (options.rope_type != RopeScaling::yarn) return;
  const double gain = options.attention_factor.value_or(1 + 0.1 * std::log(options.factor));
  cosines_ = cosines_ * gain;
  sines_ = sines_ * gain;
}

Tensor Rotation::operator()(const Tensor& x) const {
  require(x.dim() > 2 && x.size(-1) == 2 * cosines_.size(-1),
          "rotary positions for heads of {} do not fit shape {}", 2 * cosines_.size(-1), x.shape());
  const Tensor halves = x.unflatten(-1, {2, -1});
  const Tensor swapped = concatenate({halves.narrow(-2, 1, 1), halves.narrow(-2, 0, 1)}, -2);
  return (halves * cosines_ + swapped * sines_).to(x.dtype()).flatten(-2);
}

}  // namespace stretto::nn
