#include "stretto/trainer/metrics.h"

#include <functional>
#include <utility>

#include "metric_set.h"
#include "stretto/autograd/ops.h"
#include "support/check.h"
#include "support/text.h"
#include "support/token_batch.h"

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

  MeanMetric(std::string name, Measure measure, bool allows_capture = true)
      : name_(std::move(name)), measure_(std::move(measure)), allows_capture_(allows_capture) {}

  std::string name() const override { return name_; }
  void reset() override { total_ = {}; }
  std::vector<Tensor> totals() const override { return {total_, count_}; }
  bool allows_capture() const override { return allows_capture_; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const NoGrad no_grad;
    const auto [total, count] = measure_(outputs, batch);
    if (!total_.defined()) {
      total_ = zeros({}, {.dtype = DType::float64, .device = total.device()});
      count_ = zeros_like(total_);
    }
    total_ += total;
    count_ += count;
  }

  Tensor compute() const override {
    require(total_.defined(), "{} has seen no batch", name_);
    return total_ / count_;
  }

 private:
  std::string name_;
  Measure measure_;
  bool allows_capture_;
  Tensor total_;
  Tensor count_;
};

bool are_labels_for(const Tensor& outputs, const Tensor& targets) {
  if (!targets.defined() || is_floating(targets.dtype()) || outputs.dim() < 2) return false;
  Shape samples = outputs.shape();
  samples.erase(1);
  return targets.shape() == samples;
}

/// As a masked language model's are: [scored tokens, K], for targets [B, T].
bool are_of_scored_tokens(const Tensor& outputs, const Batch& batch) {
  return outputs.dim() == 2 && has_token_targets(batch);
}

Tensor count_labelled(const Tensor& labels) {
  return sum(labels != CrossEntropyOptions().ignore_index);
}

Contribution right_guesses(const Tensor& outputs, const Batch& batch) {
  const Tensor labels = labels_of(outputs, batch);
  return {sum(argmax(outputs, 1) == labels), count_labelled(labels)};
}

Contribution entropy(const Tensor& outputs, const Batch& batch) {
  const Tensor labels = labels_of(outputs, batch);
  const Tensor targets = are_of_scored_tokens(outputs, batch) ? labels : batch.targets;
  return {cross_entropy(outputs, targets, {.reduction = Reduction::sum}), count_labelled(labels)};
}

class Perplexity : public MeanMetric {
 public:
  Perplexity() : MeanMetric("LanguagePerplexity", entropy) {}
  Tensor compute() const override { return exp(MeanMetric::compute()); }
};

MetricPtr mean_loss(const nn::ModelPtr& model) {
  return std::make_shared<MeanMetric>("Loss", [model](const Tensor& outputs, const Batch& batch) {
    return Contribution{mean(model->loss(outputs, batch)) * batch.size(), batch.size()};
  });
}

}  // namespace

Tensor labels_of(const Tensor& outputs, const Batch& batch) {
  require(batch.targets.defined(), "a classification metric needs targets, and the batch has none");
  if (are_labels_for(outputs, batch.targets)) return batch.targets;
  if (are_of_scored_tokens(outputs, batch)) {
    const ScoredTokens scored(batch.targets);
    require(std::ssize(scored.labels) == outputs.size(0),
            "a metric cannot compare outputs of shape {} with {} scored tokens", outputs.shape(),
            scored.labels.size());
    return to(tensor(scored.labels), outputs.device());
  }
  require(outputs.dim() >= 2 && batch.targets.shape() == outputs.shape(),
          "a classification metric cannot compare outputs of shape {} with {} targets of shape {}",
          outputs.shape(), batch.targets.dtype(), batch.targets.shape());
  return argmax(batch.targets, 1);
}

std::vector<std::string> enum_names(Comparison /*any*/) { return {"auto", "less", "greater"}; }

MetricPtr metrics::mean_of(std::string name,
                           std::function<Tensor(const Tensor&, const Batch&)> measure) {
  require<UsageError>(!name.empty() && measure, "mean_of: a metric needs a name and a measure");
  const auto contribution = [measure = std::move(measure)](const Tensor& outputs,
                                                           const Batch& batch) {
    const Tensor values = measure(outputs, batch);
    return Contribution{sum(to(values, DType::float64)), values.numel()};
  };
  return std::make_shared<MeanMetric>(std::move(name), contribution, /*allows_capture=*/false);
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
        fmt::format("Top{}Accuracy", k), [k](const Tensor& outputs, const Batch& batch) {
          const Tensor labels = labels_of(outputs, batch);
          const Tensor guesses = topk(outputs, std::min(k, outputs.size(1)), 1).indices;
          return Contribution{sum(guesses == unsqueeze(labels, 1)), count_labelled(labels)};
        });
  }
  return std::make_shared<MeanMetric>("Accuracy", right_guesses);
}

MetricPtr metrics::cross_entropy() { return std::make_shared<MeanMetric>("CrossEntropy", entropy); }

MetricPtr metrics::masked_accuracy() {
  return std::make_shared<MeanMetric>("MaskedAccuracy", right_guesses);
}

MetricPtr metrics::language_cross_entropy() {
  return std::make_shared<MeanMetric>("LanguageCrossEntropy", entropy);
}

MetricPtr metrics::language_perplexity() { return std::make_shared<Perplexity>(); }

void check_metrics(const Metrics& metrics, const Communicator& ranks) {
  require<UsageError>(std::ranges::count(metrics, nullptr) == 0, "trainer: a metric is null");
  for (const MetricPtr& metric : metrics) {
    require<UsageError>(std::ranges::count(metrics, metric->name(), &Metric::name) == 1,
                        "two metrics are both named {}", in_quotes(metric->name()));
    require<UsageError>(ranks.world_size() == 1 || !metric->totals().empty(),
                        "the metric {} cannot be summed over ranks; override its totals()",
                        in_quotes(metric->name()));
  }
}

void sum_over_ranks(const Metrics& metrics, Communicator& ranks, bool counts) {
  if (ranks.world_size() == 1) return;
  for (const MetricPtr& metric : metrics) {
    for (const Tensor& total : metric->totals()) {
      if (!counts) fill_(total, 0);
      ranks.all_reduce(total);
    }
  }
}

void reset_metrics(const Metrics& metrics) {
  for (const MetricPtr& metric : metrics) metric->reset();
}

void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const Tensor& outputs,
                    const Batch& batch) {
  if (metrics.empty() && are_of_scored_tokens(outputs, batch)) {
    metrics = {metrics::masked_accuracy(), metrics::language_cross_entropy(),
               metrics::language_perplexity()};
  } else if (metrics.empty()) {
    metrics = are_labels_for(outputs, batch.targets)
                  ? std::vector{metrics::accuracy(), metrics::cross_entropy()}
                  : std::vector{mean_loss(model)};
  }
  const NoGrad no_grad;
  for (const MetricPtr& metric : metrics) metric->update(outputs.detach(), batch);
}

std::map<std::string, Tensor> compute_metrics(const Metrics& metrics) {
  std::map<std::string, Tensor> values;
  for (const MetricPtr& metric : metrics) values.emplace(metric->name(), metric->compute());
  return values;
}

}  // namespace stretto
