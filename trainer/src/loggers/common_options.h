#pragma once

#include "stretto/trainer/callback.h"

namespace stretto {

inline Option log_level_option(LogLevel& level) {
  return {"log_level", level, "The most frequent values to take"};
}

inline Option flush_interval_option(int64_t& batches) {
  return {"flush_interval",
          batches,
          "Write out after this many batches, and as epochs and evaluations start",
          {.range = Range::at_least(1), .aliases = {"flush_every_n_batches"}}};
}

/// Whether `key` is one of the timestamp's counters, which the trainer logs with every batch.
inline bool is_time_counter(const std::string& key) {
  return key.starts_with("time/batch") || key.starts_with("time/sample") ||
         key.starts_with("time/token") || key == "time/epoch";
}

inline bool is_time_to_flush(Event event, const State& state, int64_t flush_interval) {
  return event == Event::batch_end ? state.timestamp.batch % flush_interval == 0
                                   : event == Event::epoch_start || event == Event::eval_start ||
                                         event == Event::eval_end || event == Event::fit_end;
}

}  // namespace stretto
