#include "cublas/matmul.h"

#include "capture.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "counting.h"
#include "cublas/product.h"
#include "families.h"
#include "streams.h"

namespace stretto::cuda {
namespace {

/// Threads may share it.
struct BlasHandle {
  explicit BlasHandle(Stream /*home*/) {
    const RelaxedCapture relaxed;
    const cublasStatus_t status = cublas::api().create(&handle);
    require(status == CUBLAS_STATUS_SUCCESS, "cublasLtCreate: {}",
            cublas::api().get_status_string(status));
  }

  cublasLtHandle_t handle = nullptr;
};

void matmul(const kernels::Matmul& k, Stream stream) { cublas::multiply(k, {}, stream); }

}  // namespace

void cublas::multiply(const kernels::Matmul& k, const Blend& blend, Stream stream) {
  // The heuristic should allow for a bias that is less aligned, but has been known not to.
  if (!k.bias.defined() || reinterpret_cast<uintptr_t>(k.bias.raw_data()) % 16 == 0) {
    if (is_counting(stream.device)) {
      const double flops = 2 * static_cast<double>(k.output.numel() * k.left.size(2));
      return Label(kernels::Matmul::name, {k.left, k.right, k.bias, blend.addend, k.output}, flops)
          .count_call_of("cuBLASLt");
    }
    const Product product(k, blend);
    if (product.run(state_for<BlasHandle>(stream).handle, stream)) return;
    if (!k.bias.defined()) product.check(CUBLAS_STATUS_NOT_SUPPORTED);
  }
  // Some shapes and types have no algorithm with a bias.
  multiply({k.left, k.right, {}, k.output}, blend, stream);
  binary({kernels::BinaryOp::add, k.output, views::expand(k.bias, k.output.shape()), k.output},
         stream);
}

void add_matmul(kernels::Table& table) { add(table, matmul, "cublas"); }

}  // namespace stretto::cuda
