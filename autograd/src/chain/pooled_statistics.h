#pragma once

#include <cstdint>

#include "stretto/core/communicator.h"

namespace stretto {

/// One batch norm's statistics, over all the ranks of the present SyncBatchNorm. Without one it
/// changes nothing.
class PooledStatistics {
 public:
  PooledStatistics() = default;
  /// Replaces `moments`, if there are any, which are of this rank's `count` values in each channel.
  PooledStatistics(const Tensor& moments, int64_t count);

  int64_t count() const { return count_; }
  /// The gradient's sums over all ranks, scaled for a kernel that divides by this rank's count.
  Tensor own_part_of(const Tensor& sums) const;

 private:
  CommunicatorPtr ranks_;
  int64_t count_ = 0;
  double share_ = 1;
};

}  // namespace stretto
