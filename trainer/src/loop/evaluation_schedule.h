#pragma once

#include "loop/pausing.h"
#include "loop/saving.h"
#include "trainer/run.h"

namespace stretto {

/// Decides which evaluators are due, and runs them. It keeps what it knows in the run's Progress,
/// so a run that pauses within an evaluation resumes with that evaluation.
class EvaluationSchedule {
 public:
  explicit EvaluationSchedule(Run& run) : run_(run) {}

  /// Marks the evaluators whose interval has passed since `before`. Every rank must call it.
  void schedule(Event event, const Timestamp& before);
  bool any_is_due() const;
  void run_due(const Pausing& pausing, Saving& saving);

 private:
  bool has_come_due(const Evaluator& evaluator, Event event, const Timestamp& before) const;

  Run& run_;
};

}  // namespace stretto
