#include "capture.h"
#include "core/check.h"
#include "core/memory/views.h"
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

void matmul(const kernels::Matmul& k, Stream stream) {
  const cublas::Product product(k);
  if (product.run(state_for<BlasHandle>(stream).handle, stream)) return;
  if (!k.bias.defined()) product.check(CUBLAS_STATUS_NOT_SUPPORTED);
  // Some shapes and types have no algorithm with a bias.
  matmul({k.left, k.right, {}, k.output}, stream);
  binary({kernels::BinaryOp::add, k.output, views::expand(k.bias, k.output.shape()), k.output},
         stream);
}

}  // namespace

void add_matmul(kernels::Table& table) { add(table, matmul, "cublas"); }

}  // namespace stretto::cuda
