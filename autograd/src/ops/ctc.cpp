#include <cmath>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

// Stands for the logarithm of 0, whose gradients would be NaN.
constexpr double impossible = -1e30;

/// [N, S], with blanks for padding.
Tensor padded_targets(const Tensor& targets, const Tensor& lengths, int64_t blank) {
  if (targets.dim() == 2) {
    const Tensor fitting =
        provided_that(lengths, (lengths >= 0) & (lengths <= targets.size(1)),
                      fmt::format("a target length is outside 0 to {}", targets.size(1)));
    return where(positions(targets.size(1), targets) < unsqueeze(fitting, 1), targets, blank);
  }
  require(all(lengths >= 0).item<bool>() && sum(lengths).item<int64_t>() == targets.numel(),
          "the target lengths do not add up to the {} targets", targets.numel());
  const int64_t longest = lengths.numel() > 0 ? max(lengths).item<int64_t>() : 0;
  const Tensor is_real = positions(longest, targets) < unsqueeze(lengths, 1);
  return masked_scatter(full(is_real.shape(), static_cast<double>(blank), options_of(targets)),
                        is_real, targets);
}

/// Graves' forward recursion, over the targets with a blank before, between and after them.
Tensor log_likelihoods(const Tensor& log_probabilities, const Tensor& targets,
                       const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank) {
  const int64_t steps = log_probabilities.size(0);
  const PadOptions with_blank{.value = static_cast<double>(blank)};
  const Tensor states =
      pad(flatten(pad(unsqueeze(targets, 2), {1, 0}, with_blank), 1), {0, 1}, with_blank);
  const Tensor may_skip = states != pad(states, {2, -2}, with_blank);
  const Tensor is_running = positions(steps, states) < unsqueeze(input_lengths, 1);
  const Tensor picked = gather(log_probabilities, 2, expand(states, {steps, -1, -1}));
  const Tensor emitted = where(unsqueeze(transpose(is_running), 2), clamp(picked, impossible), 0);

  Tensor alpha = where(positions(states.size(1), states) == 0,
                       zeros(states.shape(), options_of(emitted)), impossible);
  for (int64_t t = 0; t < steps; ++t) {
    const Tensor moved = pad(alpha, {1, -1}, {.value = impossible});
    const Tensor skipped = where(may_skip, pad(alpha, {2, -2}, {.value = impossible}), impossible);
    const Tensor next = logsumexp(stack({alpha, moved, skipped}), 0) + select(emitted, 0, t);
    alpha = where(slice(is_running, 1, t, t + 1), next, alpha);
  }
  // A path ends in the last label, or in the blank after it.
  const Tensor ends = unsqueeze(2 * target_lengths, 1) + positions(2, states);
  return logsumexp(gather(pad(alpha, {1, 0}, {.value = impossible}), 1, ends), 1);
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  const Shape& shape = log_probabilities.shape();
  require(shape.size() == 3 && input_lengths.shape() == Shape{shape[1]} &&
              target_lengths.shape() == Shape{shape[1]} &&
              (targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == shape[1])),
          "ctc_loss: needs log-probabilities [T, N, C], targets [N, S] and two lengths [N], not "
          "{}, {}, {} and {}",
          shape, targets.shape(), input_lengths.shape(), target_lengths.shape());
  require(options.blank >= 0 && options.blank < shape[2],
          "ctc_loss: the blank {} is outside the {} classes", options.blank, shape[2]);
  const auto integers = [&](const Tensor& x) {
    return to(as_indices("ctc_loss", x), log_probabilities.device());
  };
  const Tensor labels = integers(targets);
  const Tensor inputs = integers(input_lengths);
  const Tensor lengths = integers(target_lengths);
  return computed_wide("ctc_loss", log_probabilities, [&](const Tensor& x) {
    const Tensor steps = provided_that(inputs, (inputs >= 0) & (inputs <= shape[0]),
                                       fmt::format("an input length is outside 0 to {}", shape[0]));
    const Tensor likelihoods = log_likelihoods(x, padded_targets(labels, lengths, options.blank),
                                               steps, lengths, options.blank);
    const Tensor losses =
        where(likelihoods < impossible / 2, options.zero_infinity ? 0 : INFINITY, -likelihoods);
    return reduced_losses(
        options.reduction == Reduction::mean ? losses / maximum(lengths, 1) : losses,
        options.reduction);
  });
}

}  // namespace stretto
