#include "stretto/trainer/state.h"

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/uri.h"
#include "placeholders.h"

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

Tensor State::eval_table(const std::string& name, const std::string& label) const {
  return find("evaluation table", find("evaluation with tables labelled", eval_tables, label),
              name);
}

double State::progress() const {
  const Time length = schedule_clock().max_duration;
  if (is_finished() || length.count() <= 0) return elapsed_duration();
  double done = timestamp.get(length.unit()).value();
  if (length.unit() == TimeUnit::epoch && batches_per_epoch > 0) {
    done += static_cast<double>(timestamp.batch_in_epoch) / static_cast<double>(batches_per_epoch);
  }
  return std::min(1.0, done / length.value());
}

std::filesystem::path State::output_path(const std::string& pattern) const {
  if (data::is_uri(pattern)) return fill_placeholders(pattern, *this);
  return expand_home(run_directory) / expand_home(fill_placeholders(pattern, *this));
}

double State::elapsed_duration() const {
  if (!max_duration) return 0;
  return is_finished() ? 1 : (timestamp.get(max_duration->unit()) / *max_duration).value();
}

bool State::is_finished() const {
  return !max_duration || timestamp.get(max_duration->unit()) >= *max_duration;
}

void State::stop_training() {
  const bool moves_by_batch = max_duration && max_duration->unit() != TimeUnit::epoch &&
                              max_duration->unit() != TimeUnit::iteration;
  max_duration = timestamp.get(moves_by_batch ? max_duration->unit() : TimeUnit::batch);
}

optim::ScheduleClock State::schedule_clock() const {
  Time length = max_duration.value_or(Time());
  if (length.unit() == TimeUnit::iteration && iteration_length)
    length = *iteration_length * length.value();
  const double position =
      static_cast<double>(timestamp.epoch) * static_cast<double>(batches_per_epoch) +
      static_cast<double>(timestamp.batch_in_epoch);
  return {timestamp, length, batches_per_epoch, scale_schedule_ratio,
          static_cast<int64_t>(std::min(position, 0x1p53)) - timestamp.batch};
}

}  // namespace stretto
