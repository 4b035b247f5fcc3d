#include "stretto/trainer/metrics.h"

#include <functional>
#include <utility>

#include "metric_set.h"
#include "stretto/autograd/ops.h"
#include "support/check.h"
#include "support/text.h"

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

Tensor labels_of(const Tensor& outputs, const Batch& batch) {
  require(batch.targets.defined(), "a classification metric needs targets, and the batch has none");
  if (are_labels_for(outputs, batch.targets)) return batch.targets;
  require(outputs.dim() >= 2 && batch.targets.shape() == outputs.shape(),
          "a classification metric cannot compare outputs of shape {} with {} targets of shape {}",
          outputs.shape(), batch.targets.dtype(), batch.targets.shape());
  return argmax(batch.targets, 1);
}

Tensor count_labelled(const Tensor& labels) {
  return sum(labels != CrossEntropyOptions().ignore_index);
}

class ConfusionMatrix : public Metric {
 public:
  std::string name() const override { return "ConfusionMatrix"; }
  void reset() override { counts_ = {}; }
  std::vector<Tensor> totals() const override { return {counts_}; }
  bool allows_capture() const override { return true; }

  void update(const Tensor& outputs, const Batch& batch) override {
    const int64_t classes = outputs.size(1);
    const auto rows = [&](const Tensor& labels) {
      return one_hot(flatten(labels), classes, DType::float64);
    };
    const Tensor counts =
        matmul(transpose(rows(labels_of(outputs, batch)), 0, 1), rows(argmax(outputs, 1)));
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

  Tensor compute() const override {
    require(counts_.defined(), "ConfusionMatrix has seen no batch");
    return to(counts_, DType::int64);
  }

 private:
  Tensor counts_;
};

MetricPtr mean_loss(const nn::ModelPtr& model) {
  return std::make_shared<MeanMetric>("Loss", [model](const Tensor& outputs, const Batch& batch) {
    return Contribution{mean(model->loss(outputs, batch)) * batch.size(), batch.size()};
  });
}

}  // namespace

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

MetricPtr metrics::confusion_matrix() { return std::make_shared<ConfusionMatrix>(); }

MetricPtr metrics::accuracy(const AccuracyOptions& options) {
  if (const int64_t k = checked("accuracy", options).top_k; k > 1) {
    return std::make_shared<MeanMetric>(
        fmt::format("Top{}Accuracy", k), [k](const Tensor& outputs, const Batch& batch) {
          const Tensor labels = labels_of(outputs, batch);
          const Tensor guesses = topk(outputs, std::min(k, outputs.size(1)), 1).indices;
          return Contribution{sum(guesses == unsqueeze(labels, 1)), count_labelled(labels)};
        });
  }
  return std::make_shared<MeanMetric>("Accuracy", [](const Tensor& outputs, const Batch& batch) {
    const Tensor labels = labels_of(outputs, batch);
    return Contribution{sum(argmax(outputs, 1) == labels), count_labelled(labels)};
  });
}

MetricPtr metrics::cross_entropy() {
  return std::make_shared<MeanMetric>(
      "CrossEntropy", [](const Tensor& outputs, const Batch& batch) {
        const Tensor count = count_labelled(labels_of(outputs, batch));
        return Contribution{
            stretto::cross_entropy(outputs, batch.targets, {.reduction = Reduction::sum}), count};
      });
}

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
  if (metrics.empty()) {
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
