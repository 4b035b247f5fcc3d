#include "stretto/trainer/state.h"

#include <algorithm>

#include "support/check.h"
#include "support/text.h"

namespace stretto {
namespace {

template <class Value>
const Value& find(std::string_view what, const std::map<std::string, Value>& values,
                  const std::string& name) {
  if (values.contains(name)) return values.at(name);
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const auto& entry : values) names.push_back(entry.first);
  fail("there is no {} {}; so far there is: {}", what, in_quotes(name),
       names.empty() ? "none" : join(names));
}

}  // namespace

double State::train_metric(const std::string& name) const {
  return find("training metric", train_metrics, name).value();
}

double State::eval_metric(const std::string& name, const std::string& label) const {
  return find("evaluation metric", find("evaluation labelled", eval_metrics, label), name);
}

double State::elapsed_duration() const {
  if (!max_duration) return 0;
  return is_finished() ? 1 : (timestamp.get(max_duration->unit()) / *max_duration).value();
}

bool State::is_finished() const {
  return !max_duration || timestamp.get(max_duration->unit()) >= *max_duration;
}

void State::stop_training() {
  const bool counts_epochs = !max_duration || max_duration->unit() == TimeUnit::epoch;
  max_duration = timestamp.get(counts_epochs ? TimeUnit::batch : max_duration->unit());
}

optim::ScheduleClock State::schedule_clock() const {
  return {.timestamp = timestamp,
          .max_duration = max_duration.value_or(Time()),
          .batches_per_epoch = batches_per_epoch};
}

}  // namespace stretto
