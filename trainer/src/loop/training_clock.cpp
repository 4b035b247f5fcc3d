#include "loop/training_clock.h"

#include "core/collectives.h"

namespace stretto {

void TrainingClock::add_elapsed_time() {
  state_.timestamp.total_wct += of_first_rank(*state_.communicator, stopwatch_.lap());
}

void TrainingClock::count_batch(int64_t samples, int64_t tokens) {
  Communicator& ranks = *state_.communicator;
  const std::vector<double> all =
      reduced(ranks,
              {static_cast<double>(samples), static_cast<double>(tokens),
               ranks.rank() == 0 ? stopwatch_.lap() : 0},
              ReduceBy::sum);
  state_.timestamp.finish_batch(static_cast<int64_t>(all[0]), static_cast<int64_t>(all[1]), all[2]);
}

}  // namespace stretto
