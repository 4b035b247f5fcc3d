#include "loop/learning_rates.h"

#include <utility>

#include "core/check.h"
#include "optimizers.h"

namespace stretto {

void apply_schedules(Run& run) {
  if (run.state.is_finished()) return;
  for (const NamedOptimizer& one : optimizers_of(run.state))
    one.optimizer->schedule(run.state.scheduler, run.rate_clock());
}

void set_initial_rates(Run& run) {
  apply_schedules(run);
  const Resumption saved = std::exchange(run.resumption, {}).value_or(Resumption());
  const std::vector<double> scheduled = run.scheduled_rates();
  if (saved.rates.size() != scheduled.size() || saved.scheduled_rates.size() != scheduled.size())
    return;
  const std::vector<OptimizerGroup> groups = groups_of(run.state);
  for (size_t i = 0; i < groups.size(); ++i) {
    const OptimizerGroup& group = groups[i];
    if (scheduled[i] == saved.scheduled_rates[i] || run.state.is_finished()) {
      group.optimizer->set_lr(saved.rates[i], group.index);
    } else {
      inform("the learning rate{}{} goes on from {:.6g}; it was {:.6g}",
             group.index > 0 ? fmt::format(" of group {}", group.index) : "",
             group.name.empty() ? "" : " of " + group.name, scheduled[i], saved.rates[i]);
    }
  }
}

}  // namespace stretto
