#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "cudnn/plans.h"

namespace stretto::cuda::cudnn {

/// One operation to be run. Jobs of one key and type share a plan.
struct Job {
  std::vector<int64_t> key;
  Arithmetic arithmetic;
  std::function<Descriptor()> describe;
  std::vector<const void*> addresses;  ///< Of its tensors, by id.
};

/// Throws a Refusal if cuDNN has no plan.
void run_job(const Job& job, Stream stream);

}  // namespace stretto::cuda::cudnn
