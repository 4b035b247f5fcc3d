#include "cublas/product.h"

#include <array>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "allocator.h"
#include "core/check.h"
#include "core/kernels/matrix_layout.h"
#include "status.h"
#include "stretto/core/kernel_policy.h"

namespace stretto::cuda::cublas {
namespace {

constexpr uint64_t most_workspace_bytes = uint64_t{32} << 20;  // NVIDIA's advice for Hopper.
constexpr int most_algorithms = 4;
constexpr int64_t assumed_alignment = 256;

cudaDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return CUDA_R_16F;
    case DType::bfloat16: return CUDA_R_16BF;
    case DType::float64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

cublasComputeType_t compute_type(DType dtype) {
  if (dtype == DType::float64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::float32 && kernel_policy().tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                         : CUBLAS_COMPUTE_32F;
}

/// A row-major matrix, read as column-major, is transposed already.
int32_t transposition(const Tensor& x) {
  return MatrixLayout(x).is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
}

/// Of every matrix in the batch.
uint32_t alignment_of(const Tensor& x) {
  const auto address =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(x.raw_data()) % assumed_alignment);
  return std::gcd(std::gcd(address, MatrixLayout(x).batch_stride * size_of(x.dtype())),
                  assumed_alignment);
}

}  // namespace

Product::Product(const kernels::Matmul& k, Blend blend)
    : k_(k),
      blend_(std::move(blend)),
      operation_(describe_operation()),
      right_(describe_matrices(k.right)),
      left_(describe_matrices(k.left)),
      output_(describe_matrices(k.output)),
      preference_(describe_preference()) {}

void Product::check(cublasStatus_t status) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("matmul: cuBLASLt refused {} matrices of shapes {} and {}: {}", k_.output.dtype(),
       k_.left.shape(), k_.right.shape(), api().get_status_string(status));
}

Product::Owned<cublasLtMatmulDescOpaque_t> Product::describe_operation() const {
  const DType dtype = k_.left.dtype();
  cublasLtMatmulDesc_t made = nullptr;
  check(api().create_operation(&made, compute_type(dtype),
                               data_type(promote(dtype, DType::float32))));
  Owned<cublasLtMatmulDescOpaque_t> operation(made, api().destroy_operation);
  const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    check(api().set_operation(made, name, static_cast<const void*>(&value), sizeof(value)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, transposition(k_.right));
  set(CUBLASLT_MATMUL_DESC_TRANSB, transposition(k_.left));
  if (k_.bias.defined()) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS});
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, k_.bias.raw_data());
  }
  return operation;
}

Product::Owned<cublasLtMatrixLayoutOpaque_t> Product::describe_matrices(const Tensor& x) const {
  const MatrixLayout matrix(x);
  const auto [rows, columns] = matrix.is_row_major ? std::pair(matrix.columns, matrix.rows)
                                                   : std::pair(matrix.rows, matrix.columns);
  cublasLtMatrixLayout_t made = nullptr;
  check(api().create_layout(&made, data_type(x.dtype()), rows, columns, matrix.leading));
  Owned<cublasLtMatrixLayoutOpaque_t> layout(made, api().destroy_layout);
  if (x.size(0) > std::numeric_limits<int32_t>::max()) check(CUBLAS_STATUS_NOT_SUPPORTED);
  const auto batches = static_cast<int32_t>(x.size(0));
  check(api().set_layout(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, sizeof(batches)));
  check(api().set_layout(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.batch_stride,
                         sizeof(matrix.batch_stride)));
  return layout;
}

Product::Owned<cublasLtMatmulPreferenceOpaque_t> Product::describe_preference() const {
  cublasLtMatmulPreference_t made = nullptr;
  check(api().create_preference(&made));
  Owned<cublasLtMatmulPreferenceOpaque_t> preference(made, api().destroy_preference);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(api().set_preference(made, name, &value, sizeof(value)));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
  // The other schemes keep partial sums in the output's 16 bits.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(k_.right));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(k_.left));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      alignment_of(blend_.addend.defined() ? blend_.addend : k_.output));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(k_.output));
  return preference;
}

bool Product::run(cublasLtHandle_t handle, Stream stream) const {
  std::array<cublasLtMatmulHeuristicResult_t, most_algorithms> choices{};
  int found = 0;
  const cublasStatus_t offer = api().get_heuristic(
      handle, operation_.get(), right_.get(), left_.get(), output_.get(), output_.get(),
      preference_.get(), most_algorithms, choices.data(), &found);
  if (offer == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(offer);

  // A suggestion is no promise: the product itself may still refuse it.
  for (const cublasLtMatmulHeuristicResult_t& choice : std::span(choices).first(found)) {
    if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
    const Tensor workspace =
        scratch({static_cast<int64_t>(choice.workspaceSize)}, DType::uint8, stream);
    const auto multiply = [&](auto alpha, auto beta) {
      void* output = k_.output.mutable_raw_data();
      return api().matmul(handle, operation_.get(), &alpha, k_.right.raw_data(), right_.get(),
                          k_.left.raw_data(), left_.get(), &beta,
                          blend_.addend.defined() ? blend_.addend.raw_data() : output,
                          output_.get(), output, output_.get(), &choice.algo,
                          workspace.mutable_raw_data(), choice.workspaceSize, native(stream));
    };
    const cublasStatus_t status =
        k_.output.dtype() == DType::float64
            ? multiply(blend_.alpha, blend_.beta)
            : multiply(static_cast<float>(blend_.alpha), static_cast<float>(blend_.beta));
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) continue;
    check(status);
    return true;
  }
  return false;
}

}  // namespace stretto::cuda::cublas
