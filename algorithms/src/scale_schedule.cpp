#include "stretto/algorithms/scale_schedule.h"

#include <utility>

#include "core/check.h"

namespace stretto::algorithms {
namespace {

class ScaleSchedule : public Algorithm {
 public:
  explicit ScaleSchedule(const ScaleScheduleOptions& options)
      : options_(checked("scale_schedule", options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    state.scale_schedule_ratio *= options_.ratio;
    if (!state.max_duration) return;
    const Time scaled = *state.max_duration * options_.ratio;
    require<UsageError>(scaled.count() > 0,
                        "scale_schedule: a ratio of {} leaves nothing of max_duration {}",
                        options_.ratio, *state.max_duration);
    if (options_.ratio != 1)
      inform("scale_schedule: the run takes {}, and not {}", scaled, *state.max_duration);
    state.max_duration = scaled;
  }

 private:
  ScaleScheduleOptions options_;
};

}  // namespace

std::vector<Option> ScaleScheduleOptions::describe() {
  return {{"ratio",
           ratio,
           "Multiplies max_duration and the schedulers' times",
           {.range = Range::above(0)}}};
}

optim::Scheduler scale_scheduler(optim::Scheduler scheduler, double ratio) {
  checked("scale_scheduler", ScaleScheduleOptions{ratio});
  require<UsageError>(scheduler != nullptr, "scale_scheduler: there is no scheduler");
  return [scheduler = std::move(scheduler), ratio](optim::ScheduleClock clock) {
    clock.scale_schedule_ratio *= ratio;
    return scheduler(clock);
  };
}

AlgorithmPtr scale_schedule(const ScaleScheduleOptions& options) {
  return std::make_shared<ScaleSchedule>(options);
}

}  // namespace stretto::algorithms
