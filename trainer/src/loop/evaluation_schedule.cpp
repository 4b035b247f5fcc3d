#include "loop/evaluation_schedule.h"

#include <algorithm>
#include <utility>

#include "core/collectives.h"
#include "evaluation.h"
#include "interval.h"

namespace stretto {

void EvaluationSchedule::schedule(Event event, const Timestamp& before) {
  Progress& progress = run_.progress;
  if (std::exchange(run_.state.weights_have_changed, false)) {
    progress.last_evaluated.clear();
    progress.score.reset();
  }
  for (const Evaluator& evaluator : run_.state.evaluators)
    progress.evaluation_is_due[evaluator.label] = has_come_due(evaluator, event, before);
}

bool EvaluationSchedule::has_come_due(const Evaluator& evaluator, Event event,
                                      const Timestamp& before) const {
  const State& state = run_.state;
  if (evaluator.when) return on_any_rank(*state.communicator, evaluator.when(state, event));
  const auto last = run_.progress.last_evaluated.find(evaluator.label);
  if (last != run_.progress.last_evaluated.end() && last->second == state.timestamp.batch)
    return false;
  const auto has_passed = [&](const Time& interval) {
    return is_due(interval, event, before, state);
  };
  if (evaluator.eval_interval) return has_passed(*evaluator.eval_interval);
  const auto batches = static_cast<double>(run_.options.validate_every_n_batches.value_or(0));
  return has_passed(run_.options.eval_interval) || has_passed({batches, TimeUnit::batch});
}

bool EvaluationSchedule::any_is_due() const {
  return std::ranges::any_of(run_.state.evaluators, [&](const Evaluator& evaluator) {
    return run_.progress.evaluation_is_due[evaluator.label];
  });
}

void EvaluationSchedule::run_due(const Pausing& pausing, Saving& saving) {
  Progress& progress = run_.progress;
  run_.engine.run(Event::eval_before_all);
  // A copy, because callbacks may change the list.
  for (const Evaluator& evaluator : std::vector(run_.state.evaluators)) {
    if (!progress.evaluation_is_due[evaluator.label]) continue;
    evaluate(run_.engine, evaluator, pausing.stop_token(), [&] { pausing.check(); });
    progress.evaluation_is_due[evaluator.label] = false;
    progress.last_evaluated[evaluator.label] = run_.state.timestamp.batch;
    saving.record_score(evaluator.label);
  }
  run_.engine.run(Event::eval_after_all);
}

}  // namespace stretto
