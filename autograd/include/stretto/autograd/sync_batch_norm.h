#pragma once

#include "stretto/core/communicator.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Until the end of the scope, batch norms on the calling thread take their statistics over the
/// batches of all ranks. Every rank must run the same ones, forward and backward.
class SyncBatchNorm {
 public:
  /// Without `counts`, this rank's batch only stands in for one that it lacks, and is left out of
  /// the statistics. Its loss must be given no weight.
  explicit SyncBatchNorm(CommunicatorPtr ranks, bool counts = true);
  SyncBatchNorm(const SyncBatchNorm&) = delete;
  SyncBatchNorm& operator=(const SyncBatchNorm&) = delete;
  ~SyncBatchNorm();

  /// Those of the innermost scope; else `single_rank()`.
  static CommunicatorPtr ranks();
  /// As the innermost scope was told; else true.
  static bool counts();

 private:
  CommunicatorPtr ranks_;
  bool counts_;
  const SyncBatchNorm* outer_;
};

}  // namespace stretto

#pragma GCC visibility pop
