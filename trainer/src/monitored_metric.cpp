#include "monitored_metric.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "tasks/metric_set.h"

namespace stretto {
namespace {

/// For a metric that declares none.
Comparison direction_by_name(const std::string& name) {
  const auto ends_with = [text = lowercase(name)](const char* word) {
    return text.ends_with(word);
  };
  if (std::ranges::any_of(std::array{"loss", "error", "entropy", "perplexity"}, ends_with))
    return Comparison::less;
  return ends_with("accuracy") ? Comparison::greater : Comparison::automatic;
}

bool is_lower_better(std::string_view owner, const std::string& name,
                     const std::vector<MetricPtr>& metrics, Comparison given) {
  const auto metric = std::ranges::find(metrics, name, &Metric::name);
  if (given == Comparison::automatic && metric != metrics.end()) given = (*metric)->direction();
  if (given == Comparison::automatic) given = direction_by_name(name);
  require<UsageError>(given != Comparison::automatic,
                      "{}: the metric {} does not declare which way it improves; give it a "
                      "direction, or set {} to less or greater",
                      owner, in_quotes(name),
                      owner == "save_best_metric" ? "save_best_comp" : "comp");
  return given == Comparison::less;
}

}  // namespace

OptionRules comparison_rules() {
  return {.spellings = {{"lt", "less"}, {"min", "less"}, {"gt", "greater"}, {"max", "greater"}}};
}

MonitoredMetric::MonitoredMetric(std::string_view owner, const State& state, std::string name,
                                 std::string label, Comparison comparison)
    : name_(std::move(name)), label_(std::move(label)) {
  std::vector<std::string> labels;
  labels.reserve(state.evaluators.size());
  for (const Evaluator& evaluator : state.evaluators) labels.push_back(evaluator.label);
  labels.emplace_back("train");
  for (const std::string& known : labels) {
    for (const std::string& prefix : {"metrics/" + known + "/", known + "/"}) {
      if (!name_.starts_with(prefix)) continue;
      name_.erase(0, prefix.size());
      label_ = known;
    }
  }
  if (name_ == "MulticlassAccuracy") name_.erase(0, name_.find('A'));
  const auto or_candidates = [&](const Metrics& given) {
    return given.empty() ? candidate_metrics(state.model, name_) : given;
  };
  if (is_of_training()) {
    lower_is_better_ = is_lower_better(owner, name_, or_candidates(state.metrics), comparison);
    return;
  }

  require<UsageError>(!state.evaluators.empty(), "{} watches {}, but nothing is evaluated", owner,
                      in_quotes(name_));
  if (label_.empty()) label_ = labels[0];
  const auto evaluator = std::ranges::find(state.evaluators, label_, &Evaluator::label);
  if (evaluator == state.evaluators.end()) {
    fail<UsageError>("{}: no evaluator is labelled {}; {}", owner, in_quotes(label_),
                     suggestion(label_, labels));
  }
  const Metrics metrics = or_candidates(evaluator->metrics);
  std::vector<std::string> names;
  std::ranges::transform(metrics, std::back_inserter(names), &Metric::name);
  if (std::ranges::count(names, name_) == 0) {
    fail<UsageError>("{}: the evaluator {} has no metric {}; {}", owner, in_quotes(label_),
                     in_quotes(name_), suggestion(name_, names));
  }
  require<UsageError>(evaluator->when || evaluator->eval_interval.value_or("1ep").value() > 0,
                      "{} watches {}, but with an eval_interval of 0 that is never evaluated",
                      owner, in_quotes(key()));
  lower_is_better_ = is_lower_better(owner, name_, metrics, comparison);
}

double MonitoredMetric::value(const State& state) const {
  return is_of_training() ? state.train_metric(name_) : state.eval_metric(name_, label_);
}

}  // namespace stretto
