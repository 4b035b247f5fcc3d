#pragma once

#include <cstdint>
#include <optional>

#include "stretto/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace stretto::optim {

struct PlateauOptions {
  bool maximize = false;  ///< Whether a higher score is better.
  double factor = 0.1;
  int64_t patience = 10;    ///< So many scores may fail to improve before the rates fall.
  double threshold = 1e-4;  ///< A score improves if it beats the best by this share of that.
  int64_t cooldown = 0;     ///< After they fall, so many scores do not count against the patience.
  double min_lr = 0;
};

/// Lowers an optimizer's learning rates when a score stops improving. It is for a loop of your own.
class ReduceLROnPlateau {
 public:
  explicit ReduceLROnPlateau(OptimizerPtr optimizer, const PlateauOptions& options = {});

  /// Takes the next score, such as an epoch's validation loss. Returns whether the rates fell.
  bool step(double score);

 private:
  OptimizerPtr optimizer_;
  PlateauOptions options_;
  std::optional<double> best_;
  int64_t failures_ = 0;
  int64_t cooling_ = 0;
};

}  // namespace stretto::optim

#pragma GCC visibility pop
