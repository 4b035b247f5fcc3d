#include "tasks/metric_set.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "metrics/parts.h"
#include "nn/saved_weights.h"
#include "stretto/autograd/ops.h"
#include "stretto/tasks/task.h"

namespace stretto {
namespace {

/// Parts of the loss can be summed over the ranks only if their first batches had the same ones.
void drop_loss_parts_if_ranks_differ(Metrics& metrics, Communicator& ranks) {
  std::string parts;
  for (const MetricPtr& metric : metrics) parts += is_loss_part(metric) ? metric->name() : "";
  const std::vector<int64_t> hashes =
      gathered(ranks, {static_cast<int64_t>(std::hash<std::string>()(parts))});
  if (std::ranges::count(hashes, hashes[0]) < ranks.world_size())
    std::erase_if(metrics, is_loss_part);
}

/// Shapes cannot tell logits from other outputs, but a loss that is their cross-entropy does.
bool has_cross_entropy_loss(nn::Model& model, const nn::Outputs& given, const Batch& batch) {
  const Tensor& outputs = given.main;
  if (!outputs.defined()) return false;
  if (!are_labels_for(outputs, batch.targets) && !are_of_scored_tokens(outputs, batch))
    return false;
  const Tensor labels = are_labels_for(outputs, batch.targets)
                            ? batch.targets
                            : to(tensor(ScoredTokens(batch.targets).labels), outputs.device());
  if (labels.size(0) != outputs.size(0) || outputs.size(1) < 2) return false;
  const Tensor fit = (labels >= 0) * (labels < outputs.size(1)) + (labels == unscored_label);
  if (!all(fit).item<bool>()) return false;
  if (all(labels == unscored_label).item<bool>()) return true;
  const double loss = nn::total_loss(model.named_losses(given, batch)).item();
  const double expected = cross_entropy(outputs, labels).item();
  return std::isnan(loss) ? std::isnan(expected)
                          : std::abs(loss - expected) <= 1e-3 * expected + 1e-7;
}

/// Those of the model's task. A model that names none has the task whose loss it proves to have.
Metrics default_metrics(const nn::ModelPtr& model, const nn::Outputs& outputs, const Batch& batch) {
  tasks::TaskPtr task = tasks::task_of(*model);
  if (!task && has_cross_entropy_loss(*model, outputs, batch)) {
    task = are_of_scored_tokens(outputs.main, batch) ? tasks::masked_language_modeling()
                                                     : tasks::classification();
  }
  Metrics metrics = task && task->can_score(batch) ? task->metrics() : Metrics();
  if (!metrics.empty()) return metrics;
  std::vector<std::string> parts;
  for (const auto& [part, loss] : model->named_losses(outputs, batch)) parts.push_back(part);
  return loss_metrics(model, parts);
}

}  // namespace

Metrics candidate_metrics(const nn::ModelPtr& model, const std::string& wanted) {
  const tasks::TaskPtr own = tasks::task_of(*model);
  Metrics all;
  for (const tasks::TaskPtr& task :
       own ? std::vector{own}
           : std::vector{tasks::classification(), tasks::masked_language_modeling()})
    std::ranges::copy(task->metrics(), std::back_inserter(all));
  constexpr std::string_view prefix = "Loss/";
  const std::string part = wanted.starts_with(prefix) ? wanted.substr(prefix.size()) : "total";
  std::ranges::copy(loss_metrics(model, {part}), std::back_inserter(all));
  return all;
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

void sum_over_ranks(Metrics& metrics, Communicator& ranks, bool counts) {
  if (ranks.world_size() == 1) return;
  check_metrics(metrics, ranks);
  drop_loss_parts_if_ranks_differ(metrics, ranks);
  const std::vector<int64_t> sizes = gathered(ranks, {std::ssize(metrics)});
  require<UsageError>(std::ranges::count(sizes, sizes[0]) == ranks.world_size(),
                      "the ranks' first batches do not agree on whether the model's outputs are "
                      "logits; give the trainer its metrics");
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

void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const nn::Outputs& outputs,
                    const Batch& batch) {
  const NoGrad no_grad;
  if (metrics.empty()) metrics = default_metrics(model, outputs, batch);
  const nn::Outputs detached = outputs.map(&Tensor::detach);
  for (const MetricPtr& metric : metrics) {
    if (auto* naming = dynamic_cast<NamesClasses*>(metric.get()))
      naming->class_names = nn::recorded_classes(model->metadata());
    metric->update_named(detached, batch);
  }
}

std::map<std::string, Tensor> compute_metrics(const Metrics& metrics) {
  std::map<std::string, Tensor> values;
  for (const MetricPtr& metric : metrics) values.emplace(metric->name(), metric->compute());
  return values;
}

}  // namespace stretto
