#include "stretto/optim/plateau.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"

namespace stretto::optim {

ReduceLROnPlateau::ReduceLROnPlateau(OptimizerPtr optimizer, const PlateauOptions& options)
    : optimizer_(std::move(optimizer)), options_(options) {
  require<UsageError>(optimizer_ != nullptr, "ReduceLROnPlateau: there is no optimizer");
  require<UsageError>(options.factor > 0 && options.factor < 1,
                      "ReduceLROnPlateau: the factor must be between 0 and 1, not {}",
                      options.factor);
}

bool ReduceLROnPlateau::step(double score) {
  const double loss = options_.maximize ? -score : score;
  if (best_ ? loss < *best_ - options_.threshold * std::abs(*best_) : std::isfinite(loss)) {
    best_ = loss;
    failures_ = 0;
  } else {
    ++failures_;
  }
  if (cooling_ > 0) {
    --cooling_;
    failures_ = 0;
  }
  if (failures_ <= options_.patience) return false;

  failures_ = 0;
  cooling_ = options_.cooldown;
  bool has_fallen = false;
  for (size_t group = 0; group < optimizer_->groups().size(); ++group) {
    const double lower = std::max(optimizer_->lr(group) * options_.factor, options_.min_lr);
    if (lower >= optimizer_->lr(group)) continue;
    optimizer_->set_lr(lower, group);
    has_fallen = true;
  }
  return has_fallen;
}

}  // namespace stretto::optim
