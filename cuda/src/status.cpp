#include "status.h"

#include "core/check.h"

namespace stretto::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  forget_error();
  const bool is_about_capture =
      status == cudaErrorStreamCaptureUnsupported || status == cudaErrorStreamCaptureInvalidated;
  const std::string message =
      fmt::format("{}: {} ({}){}", call, cudaGetErrorString(status), cudaGetErrorName(status),
                  is_about_capture ? "; something in the graph cannot be captured" : "");
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

}  // namespace stretto::cuda
