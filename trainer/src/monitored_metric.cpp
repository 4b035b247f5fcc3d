#include "monitored_metric.h"

#include <algorithm>
#include <utility>

#include "support/check.h"
#include "support/text.h"

namespace stretto {
namespace {

bool sounds_like_a_loss(const std::string& name) {
  return std::ranges::any_of(
      std::array{"loss", "error", "entropy", "perplexity"},
      [&](const char* word) { return lowercase(name).find(word) != std::string::npos; });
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
  lower_is_better_ = comparison == Comparison::automatic ? sounds_like_a_loss(name_)
                                                         : comparison == Comparison::less;
  if (is_of_training()) return;

  require<UsageError>(!state.evaluators.empty(), "{} watches {}, but nothing is evaluated", owner,
                      in_quotes(name_));
  if (label_.empty()) label_ = labels[0];
  const auto evaluator = std::ranges::find(state.evaluators, label_, &Evaluator::label);
  if (evaluator == state.evaluators.end()) {
    fail<UsageError>("{}: no evaluator is labelled {}; {}", owner, in_quotes(label_),
                     suggestion(label_, labels));
  }
  std::vector<std::string> names;
  for (const MetricPtr& metric : evaluator->metrics) names.push_back(metric->name());
  if (names.empty()) {  // The first batch will choose among these.
    names = {"Accuracy",       "CrossEntropy",         "Loss",
             "MaskedAccuracy", "LanguageCrossEntropy", "LanguagePerplexity"};
  }
  if (std::ranges::count(names, name_) == 0) {
    fail<UsageError>("{}: the evaluator {} has no metric {}; {}", owner, in_quotes(label_),
                     in_quotes(name_), suggestion(name_, names));
  }
}

double MonitoredMetric::value(const State& state) const {
  return is_of_training() ? state.train_metric(name_) : state.eval_metric(name_, label_);
}

}  // namespace stretto
