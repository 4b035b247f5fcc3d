#pragma once

#include <memory>

#include "cublas/api.h"
#include "cublas/matmul.h"

namespace stretto::cuda::cublas {

/// A Matmul as cuBLASLt is told of it. Its matrices are column-major, so it computes the transposed
/// product, right' × left', whose rows the bias then runs along.
class Product {
 public:
  explicit Product(const kernels::Matmul& k, Blend blend = {});

  /// False if the library has no algorithm that takes it.
  bool run(cublasLtHandle_t handle, Stream stream) const;

  /// Throws an Error with the shapes, unless `status` is success.
  void check(cublasStatus_t status) const;

 private:
  template <class Opaque>
  using Owned = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;

  Owned<cublasLtMatmulDescOpaque_t> describe_operation() const;
  Owned<cublasLtMatrixLayoutOpaque_t> describe_matrices(const Tensor& x) const;
  Owned<cublasLtMatmulPreferenceOpaque_t> describe_preference() const;

  const kernels::Matmul& k_;
  Blend blend_;
  Owned<cublasLtMatmulDescOpaque_t> operation_;
  Owned<cublasLtMatrixLayoutOpaque_t> right_;
  Owned<cublasLtMatrixLayoutOpaque_t> left_;
  Owned<cublasLtMatrixLayoutOpaque_t> output_;
  Owned<cublasLtMatmulPreferenceOpaque_t> preference_;
};

}  // namespace stretto::cuda::cublas
