#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "cudnn/plans.h"

namespace stretto::cuda::cudnn {

/// One operation to be run. Jobs of one kind, key and type share a plan.
struct Job {
  std::string_view kind;
  std::vector<int64_t> key;
  DType dtype;
  std::function<Descriptor()> describe;
  std::vector<const void*> addresses;  ///< Of its tensors, by id.
};

/// Throws a Refusal if cuDNN has no plan.
void run_job(const Job& job, Stream stream);
/// Returns whether it had one.
bool try_job(const Job& job, Stream stream);

}  // namespace stretto::cuda::cudnn
