#pragma once

#include "stretto/core/time.h"

namespace stretto {

/// Calls `visit(name, field)` for each counter and clock of a Timestamp, const or not.
template <class AnyTimestamp, class Visit>
void for_each_field(AnyTimestamp& at, const Visit& visit) {
  visit("iteration", at.iteration);
  visit("epoch", at.epoch);
  visit("batch", at.batch);
  visit("sample", at.sample);
  visit("token", at.token);
  visit("epoch_in_iteration", at.epoch_in_iteration);
  visit("token_in_iteration", at.token_in_iteration);
  visit("batch_in_epoch", at.batch_in_epoch);
  visit("sample_in_epoch", at.sample_in_epoch);
  visit("token_in_epoch", at.token_in_epoch);
  visit("total_wct", at.total_wct);
  visit("iteration_wct", at.iteration_wct);
  visit("epoch_wct", at.epoch_wct);
  visit("batch_wct", at.batch_wct);
}

}  // namespace stretto
