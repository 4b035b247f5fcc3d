#include "cublas/api.h"

#include "core/check.h"
#include "platform.h"

namespace stretto::cuda::cublas {
namespace {

template <class Function>
void load(Function& function, const char* name) {
  function = reinterpret_cast<Function>(
      platform::find_symbol(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
                            fmt::format("cuBLAS {}", CUBLAS_VER_MAJOR), name));
}

Api load_all() {
  Api all{};
  load(all.get_status_string, "cublasLtGetStatusString");
  load(all.create, "cublasLtCreate");
  load(all.create_operation, "cublasLtMatmulDescCreate");
  load(all.set_operation, "cublasLtMatmulDescSetAttribute");
  load(all.destroy_operation, "cublasLtMatmulDescDestroy");
  load(all.create_layout, "cublasLtMatrixLayoutCreate");
  load(all.set_layout, "cublasLtMatrixLayoutSetAttribute");
  load(all.destroy_layout, "cublasLtMatrixLayoutDestroy");
  load(all.create_preference, "cublasLtMatmulPreferenceCreate");
  load(all.set_preference, "cublasLtMatmulPreferenceSetAttribute");
  load(all.destroy_preference, "cublasLtMatmulPreferenceDestroy");
  load(all.get_heuristic, "cublasLtMatmulAlgoGetHeuristic");
  load(all.matmul, "cublasLtMatmul");
  return all;
}

}  // namespace

const Api& api() {
  static const Api functions = load_all();
  return functions;
}

}  // namespace stretto::cuda::cublas
