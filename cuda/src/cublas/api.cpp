#include "cublas/api.h"

#include "core/check.h"
#include "platform.h"

namespace stretto::cuda::cublas {
namespace {

/// What we use is the same in versions 12 and 13, and PyTorch's packages may have brought either.
int installed_version() {
  constexpr int other = CUBLAS_VER_MAJOR == 12 ? 13 : 12;
  const auto is_there = [](int major) {
    return platform::load_library(fmt::format("libcublasLt.so.{}", major)) != nullptr;
  };
  return !is_there(CUBLAS_VER_MAJOR) && is_there(other) ? other : CUBLAS_VER_MAJOR;
}

template <class Function>
void load(Function& function, const char* name) {
  static const std::string library = fmt::format("libcublasLt.so.{}", installed_version());
  function = reinterpret_cast<Function>(platform::find_symbol(library, "cuBLAS 12 or 13", name));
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
