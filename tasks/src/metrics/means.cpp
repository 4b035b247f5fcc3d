#include "stretto/tasks/metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "metrics/parts.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// What one batch adds to a mean.
struct Contribution {
  Tensor total;
  Operand count;
};

class MeanMetric : public Metric {
 public:
  using Measure = std::function<Contribution(const Tensor& outputs, const Batch& batch)>;

  MeanMetric(std::string name, Comparison direction, Measure measure, bool allows_capture = true)
      : name_(std::move(name)),
        direction_(direction),
        measure_(std::move(measure)),
        allows_capture_(allows_capture) {}

  std::string name() const override { return name_; }
  Comparison direction() const override { return direction_; }
  void reset() override { total_ = {}; }
  std::vector<Tensor> totals() const override { return {total_, count_}; }
  bool allows_capture() const override { return allows_capture_; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const NoGrad no_grad;
    add(measure_(outputs, batch));
  }

  Tensor compute() const override {
    require(total_.defined(), "{} has seen no batch", name_);
    return total_ / count_;
  }

 protected:
  void add(const Contribution& contribution) {
    if (!total_.defined()) {
      total_ = zeros({}, {.dtype = DType::float64, .device = contribution.total.device()});
      count_ = zeros_like(total_);
    }
    total_ += contribution.total;
    count_ += contribution.count;
  }

 private:
  std::string name_;
  Comparison direction_;
  Measure measure_;
  bool allows_capture_;
  Tensor total_;
  Tensor count_;
};

Tensor count_labelled(const Tensor& labels) {
  return sum(labels != CrossEntropyOptions().ignore_index);
}

Contribution right_guesses(const Tensor& outputs, const Batch& batch) {
  const Classified of(outputs, batch);
  return {sum(argmax(of.logits, 1) == of.labels) + of.taint(), count_labelled(of.labels)};
}

Contribution entropy(const Tensor& outputs, const Batch& batch) {
  const Classified of(outputs, batch);
  return {cross_entropy(of.logits, of.targets, {.reduction = Reduction::sum}),
          count_labelled(of.labels)};
}

/// A language model may give the mean of a batch, and no logits.
class LanguageEntropy : public MeanMetric {
 public:
  explicit LanguageEntropy(std::string name)
      : MeanMetric(std::move(name), Comparison::less, entropy) {}

  void update_named(const nn::Outputs& outputs, const Batch& batch) override {
    if (outputs.main.defined() && outputs.main.dim() == 3 && has_token_targets(batch) &&
        !are_labels_for(outputs.main, batch.targets))
      return update(outputs.main.flatten(0, 1), {.targets = batch.targets.flatten()});
    if (outputs.main.defined()) return update(outputs.main, batch);
    const NoGrad no_grad;
    const Tensor count = count_labelled(batch.targets);
    add({outputs.at(cross_entropy_key) * count, count});
  }
};

class Perplexity : public LanguageEntropy {
 public:
  Perplexity() : LanguageEntropy("LanguagePerplexity") {}
  Tensor compute() const override { return exp(MeanMetric::compute()); }
};

/// "Loss", or "Loss/<part>" for a named one. The first computes the losses for those that follow.
class LossMetric : public MeanMetric {
 public:
  LossMetric(nn::ModelPtr model, const std::string& part, std::shared_ptr<nn::Losses> losses)
      : MeanMetric(part == "total" ? "Loss" : "Loss/" + part, Comparison::less, nullptr),
        model_(std::move(model)),
        part_(part),
        losses_(std::move(losses)) {}

  bool is_part() const { return part_ != "total"; }

  void update(const Tensor& outputs, const Batch& batch) override {
    update_named({outputs}, batch);
  }

  void update_named(const nn::Outputs& outputs, const Batch& batch) override {
    const NoGrad no_grad;
    nn::Losses& losses = *losses_;
    if (!is_part()) {
      losses = model_->named_losses(outputs, batch);
      losses.insert_or_assign("total", nn::total_loss(losses));
    }
    const Tensor loss =
        losses.contains(part_) ? mean(losses.at(part_)) : zeros_like(losses.at("total"));
    const Tensor weight = model_->loss_weight(batch);
    add(weight.defined() ? Contribution{where(weight > 0, loss, 0) * weight, weight}
                         : Contribution{loss * batch.size(), batch.size()});
  }

 private:
  nn::ModelPtr model_;
  std::string part_;
  std::shared_ptr<nn::Losses> losses_;
};

}  // namespace

bool are_labels_for(const Tensor& outputs, const Tensor& targets) {
  if (!targets.defined() || is_floating(targets.dtype()) || outputs.dim() < 2) return false;
  Shape samples = outputs.shape();
  samples.erase(1);
  return targets.shape() == samples;
}

bool are_of_scored_tokens(const Tensor& outputs, const Batch& batch) {
  return outputs.dim() == 2 && has_token_targets(batch);
}

std::vector<MetricPtr> loss_metrics(const nn::ModelPtr& model,
                                    const std::vector<std::string>& parts) {
  const auto losses = std::make_shared<nn::Losses>();
  std::vector<MetricPtr> metrics{std::make_shared<LossMetric>(model, "total", losses)};
  for (const std::string& part : parts) {
    if (part != "total") metrics.push_back(std::make_shared<LossMetric>(model, part, losses));
  }
  return metrics;
}

bool is_loss_part(const MetricPtr& metric) {
  const auto* loss = dynamic_cast<const LossMetric*>(metric.get());
  return loss != nullptr && loss->is_part();
}

Classified::Classified(const Tensor& outputs, const Batch& batch)
    : logits(outputs), labels(batch.targets), targets(batch.targets) {
  require<UsageError>(outputs.defined(),
                      "a classification metric needs logits, and the model has no main output; a "
                      "language model has language_cross_entropy");
  require(targets.defined(), "a classification metric needs targets, and the batch has none");
  const bool has_one_logit = outputs.dim() == 1 || (outputs.dim() > 1 && outputs.size(1) == 1);
  if (has_one_logit && targets.numel() == outputs.numel()) {
    const Tensor odds = reshape(outputs, {-1, 1});
    const Tensor given = flatten(targets);
    logits = concatenate({zeros_like(odds), odds}, 1);
    const bool is_soft = is_floating(given.dtype());
    labels = to(is_soft ? given > 0.5 : given, DType::int64);
    targets = is_soft ? stack({1 - given, given}, 1) : labels;
  } else if (are_labels_for(outputs, targets)) {
    return;
  } else if (are_of_scored_tokens(outputs, batch)) {
    const ScoredTokens scored(targets);
    require(std::ssize(scored.labels) == outputs.size(0),
            "a metric cannot compare outputs of shape {} with {} scored tokens", outputs.shape(),
            scored.labels.size());
    targets = labels = to(tensor(scored.labels), outputs.device());
  } else {
    require(
        outputs.dim() >= 2 && targets.shape() == outputs.shape(),
        "a classification metric cannot compare outputs of shape {} with {} targets of shape {}",
        outputs.shape(), targets.dtype(), targets.shape());
    labels = where(any(targets != 0, 1), argmax(targets, 1), unscored_label);
  }
}

Tensor Classified::taint() const {
  // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
  const Tensor has_nan = any(logits != logits);
  return where(has_nan, NAN, zeros({}, {DType::float64, logits.device()}));
}

std::vector<std::string> enum_names(Comparison /*any*/) { return {"auto", "less", "greater"}; }

MetricPtr metrics::mean_of(std::string name,
                           std::function<Tensor(const Tensor&, const Batch&)> measure,
                           Comparison direction) {
  require<UsageError>(!name.empty() && measure, "mean_of: a metric needs a name and a measure");
  const auto contribution = [measure = std::move(measure)](const Tensor& outputs,
                                                           const Batch& batch) {
    const Tensor values = measure(outputs, batch);
    return Contribution{sum(to(values, DType::float64)), values.numel()};
  };
  return std::make_shared<MeanMetric>(std::move(name), direction, contribution,
                                      /*allows_capture=*/false);
}

std::vector<Option> metrics::AccuracyOptions::describe() {
  return {{"top_k",
           top_k,
           "Count a sample as right if its target is among this many best guesses",
           {.range = Range::between(1, 1e6)}}};
}

MetricPtr metrics::accuracy(const AccuracyOptions& options) {
  if (const int64_t k = checked("accuracy", options).top_k; k > 1) {
    return std::make_shared<MeanMetric>(
        fmt::format("Top{}Accuracy", k), Comparison::greater,
        [k](const Tensor& outputs, const Batch& batch) {
          const Classified of(outputs, batch);
          const Tensor guesses = topk(of.logits, std::min(k, of.logits.size(1)), 1).indices;
          return Contribution{sum(guesses == unsqueeze(of.labels, 1)) + of.taint(),
                              count_labelled(of.labels)};
        });
  }
  return std::make_shared<MeanMetric>("Accuracy", Comparison::greater, right_guesses);
}

MetricPtr metrics::cross_entropy() {
  return std::make_shared<MeanMetric>("CrossEntropy", Comparison::less, entropy);
}

MetricPtr metrics::masked_accuracy() {
  return std::make_shared<MeanMetric>("MaskedAccuracy", Comparison::greater, right_guesses);
}

MetricPtr metrics::language_cross_entropy() {
  return std::make_shared<LanguageEntropy>("LanguageCrossEntropy");
}

MetricPtr metrics::language_perplexity() { return std::make_shared<Perplexity>(); }

}  // namespace stretto
