#include "cases/cases.h"

namespace stretto::kernels {
namespace {

using distributions::Categorical, distributions::Normal;

void add_weighted_losses(OpCases& cases) {
  const CaseList add(cases);
  const Input logits{{5, 4, 2}, -3, 3};
  const Input labels = integers({5, 2}, 0, 4);
  const Input shares{{5, 4, 2}, 0.05, 0.95};
  const Input weights{{4}, 0.5, 2, Role::constant};
  add("F.cross_entropy(a, b, c, ignore_index=1)", logits, labels, weights,
      [](X a, X b, X c) { return cross_entropy(a, b, {.ignore_index = 1, .weight = c}); });
  add("F.cross_entropy(a, b, c, ignore_index=1, label_smoothing=0.2)", logits, labels, weights,
      [](X a, X b, X c) {
        return cross_entropy(a, b, {.ignore_index = 1, .weight = c, .label_smoothing = 0.2});
      });
  add("F.cross_entropy(a, b, reduction='none', label_smoothing=0.1)", logits, labels, [](X a, X b) {
    return cross_entropy(a, b, {.reduction = Reduction::none, .label_smoothing = 0.1});
  });
  add("F.cross_entropy(a, b, c, label_smoothing=0.2)", logits, shares, weights,
      [](X a, X b, X c) { return cross_entropy(a, b, {.weight = c, .label_smoothing = 0.2}); });
  add("F.nll_loss(a, b, c, ignore_index=2)", Input{{5, 4, 2}, -3, 0}, labels, weights,
      [](X a, X b, X c) { return nll_loss(a, b, {.ignore_index = 2, .weight = c}); });
  add("F.binary_cross_entropy_with_logits(a, b, c[:, None], pos_weight=c[:2])", logits, shares,
      weights, [](X a, X b, X c) {
        return binary_cross_entropy_with_logits(
            a, b, {.weight = c.unsqueeze(1), .pos_weight = c.slice(0, 0, 2)});
      });
  add("F.l1_loss(a, b)", logits, shares, [](X a, X b) { return l1_loss(a, b); });
  add("F.huber_loss(a, b, 'none', 0.75)", logits, shares,
      [](X a, X b) { return huber_loss(a, b, Reduction::none, 0.75); });
  add("F.smooth_l1_loss(a, b, reduction='sum', beta=0.5)", logits, shares,
      [](X a, X b) { return smooth_l1_loss(a, b, Reduction::sum, 0.5); });
  add("F.kl_div(a, b, reduction='batchmean')", Input{{5, 4, 2}, -3, -1}, shares,
      [](X a, X b) { return kl_div(a, b, Reduction::batchmean); });
  add("F.kl_div(a, b, reduction='none', log_target=True)", logits, shares,
      [](X a, X b) { return kl_div(a, b, Reduction::none, true); });
}

void add_alignments(OpCases& cases) {
  const CaseList add(cases);
  const Input frames{{6, 4, 3}, -2, 2};
  const Input targets = integers({4, 3}, 1, 3);
  add("ctc(a, b, c, d)", frames, targets, integers({4}, 5, 7), integers({4}, 0, 4),
      [](X a, X b, X c, X d) { return ctc_loss(log_softmax(a, 2), b, c, d); });
  add("ctc(a, b - 1, c, d, blank=2, reduction='none', zero_infinity=True)", frames, targets,
      integers({4}, 1, 6), integers({4}, 2, 4), [](X a, X b, X c, X d) {
        return ctc_loss(log_softmax(a, 2), b - 1, c, d, {2, Reduction::none, true});
      });
}

void add_distributions(OpCases& cases) {
  const CaseList add(cases);
  const Input logits{{3, 5}, -2, 2};
  const Input scales{{5}, 0.5, 2};
  add("D.Categorical(logits=a, validate_args=False).log_prob(b)", logits, integers({2, 3}, 0, 5),
      [](X a, X b) { return Categorical::from_logits(a).log_prob(b); });
  add("D.Categorical(a, validate_args=False).entropy()", Input{{3, 5}, 0.1, 1},
      [](X a) { return Categorical::from_probs(a).entropy(); });
  add("D.kl_divergence(*(D.Categorical(None, x, False) for x in (a, b)))", logits, logits,
      [](X a, X b) {
        return kl_divergence(Categorical::from_logits(a), Categorical::from_logits(b));
      });
  add("D.Normal(a, b, False).log_prob(c) + D.Normal(a, b, False).entropy() * 3", logits, scales,
      logits, [](X a, X b, X c) { return Normal(a, b).log_prob(c) + Normal(a, b).entropy() * 3; });
  add("D.kl_divergence(D.Normal(a, b, False), D.Normal(c, d, False))", logits, scales, logits,
      scales, [](X a, X b, X c, X d) { return kl_divergence(Normal(a, b), Normal(c, d)); });
}

}  // namespace

void add_loss_cases(OpCases& cases) {
  add_weighted_losses(cases);
  add_alignments(cases);
  add_distributions(cases);
}

}  // namespace stretto::kernels
