#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "arithmetic.h"
#include "core/kernels/work.h"
#include "core/memory/storage.h"
#include "internals.h"

// cuBLASLt's matrix product, computed from the descriptors alone. Matrices are column-major.
namespace stretto::emulator {
namespace {

constexpr int64_t wanted_workspace = 4096;

/// A descriptor: its attributes, each with its default and its size.
class Attributes {
 public:
  template <class T>
  Attributes& declare(int name, T value) {
    values_[name].resize(sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    set(name, static_cast<const void*>(&value), values_[name].size());
    return *this;
  }

  cublasStatus_t set(int name, const void* value, size_t bytes) {
    if (!values_.contains(name) || values_[name].size() != bytes)
      return reject(fmt::format("attribute {} is unknown, or has another size", name));
    std::memcpy(values_[name].data(), value, bytes);
    return CUBLAS_STATUS_SUCCESS;
  }

  template <class T>
  T get(int name) const {
    T value{};
    std::memcpy(static_cast<void*>(&value), values_.at(name).data(), values_.at(name).size());
    return value;
  }

  static cublasStatus_t reject(const std::string& rule) {
    const auto held = lock();
    violation("cuBLASLt: " + rule);
    return CUBLAS_STATUS_INVALID_VALUE;
  }

 private:
  std::map<int, std::vector<std::byte>> values_;
};

Attributes& attributes(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class Opaque>
cublasStatus_t create(Opaque** descriptor, const Attributes& initial) {
  *descriptor = reinterpret_cast<Opaque*>(new Attributes(initial));
  return CUBLAS_STATUS_SUCCESS;
}

DType dtype_of(cudaDataType_t type) {
  return std::map<cudaDataType_t, DType>{{CUDA_R_16F, DType::float16},
                                         {CUDA_R_16BF, DType::bfloat16},
                                         {CUDA_R_32F, DType::float32},
                                         {CUDA_R_64F, DType::float64}}
      .at(type);
}

/// [batch, rows, columns], after any transposition. Undefined if the columns overlap.
Tensor matrices(const void* address, void* descriptor, int32_t operation = CUBLAS_OP_N) {
  const Attributes& layout = attributes(descriptor);
  Shape shape{layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
              layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS),
              layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS)};
  Shape strides{layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1,
                layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD)};
  if (strides[2] < shape[1]) return {};
  if (operation != CUBLAS_OP_N) {
    std::swap(shape[1], shape[2]);
    std::swap(strides[1], strides[2]);
  }
  return view_of(address, dtype_of(layout.get<cudaDataType_t>(CUBLASLT_MATRIX_LAYOUT_TYPE)), shape,
                 strides);
}

/// What the heuristic was promised, which its choice then relies on.
struct Choice {
  std::array<uint32_t, 4> alignments;
  int64_t workspace_bytes;
  bool is_refused;
};

cublasStatus_t choose(void* operation, void* preference, int most,
                      cublasLtMatmulHeuristicResult_t* results, int* found) {
  const Attributes& wishes = attributes(preference);
  const Attributes& product = attributes(operation);
  if ((wishes.get<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &
       ~uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}) != 0) {
    return Attributes::reject("partial sums might be kept in 16 bits");
  }
  // Not every combination has an algorithm.
  *found = product.get<int32_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_64F &&
                   product.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS
               ? 0
               : std::min(most, 2);
  if (*found == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  Choice choice{{},
                wishes.get<int64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) >= wanted_workspace
                    ? wanted_workspace
                    : 0,
                false};
  for (int i = 0; i < 4; ++i)
    choice.alignments.at(i) = wishes.get<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i);
  for (int i = 0; i < *found; ++i) {
    choice.is_refused = i == 0;  // As a real suggestion may be.
    results[i] = {};
    std::memcpy(&results[i].algo, &choice, sizeof(choice));
    results[i].workspaceSize = choice.workspace_bytes;
  }
  return CUBLAS_STATUS_SUCCESS;
}

/// d = alpha * a × b + beta * c + bias
void multiply(const std::array<Tensor, 4>& operands, const Tensor& bias, double alpha, double beta,
              bool as_tf32) {
  const Tensor a = widened(operands[0], Layout::contiguous, as_tf32);
  const Tensor b = widened(operands[1], Layout::contiguous, as_tf32);
  const Tensor d = widened(operands[2], Layout::contiguous, false);
  const std::vector<double> added =
      bias.defined() ? bias.to_vector<double>() : std::vector<double>(d.size(1));
  const int64_t rows = d.size(1);
  const int64_t columns = d.size(2);
  const int64_t depth = a.size(2);
  auto* result = d.mutable_data<double>();
  for (int64_t i = 0, count = d.numel(); i < count; ++i) {
    const double* row = a.data<double>() + i / columns * depth;
    const double* column = b.data<double>() + i / columns / rows * depth * columns + i % columns;
    double total = 0;
    for (int64_t k = 0; k < depth; ++k) total += row[k] * column[k * columns];
    result[i] = alpha * total + (beta != 0 ? beta * result[i] : 0) + added[i / columns % rows];
  }
  write_blended(d, 1, 0, operands[3]);
}

cublasStatus_t matmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                      const void* alpha, const void* a_data, cublasLtMatrixLayout_t a_layout,
                      const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                      const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data,
                      cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm,
                      void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Attributes& product = attributes(operation);
  const std::array operands{
      matrices(a_data, a_layout, product.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA)),
      matrices(b_data, b_layout, product.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB)),
      matrices(c_data, c_layout), matrices(d_data, d_layout)};
  const auto& [a, b, c, d] = operands;
  if (!std::ranges::all_of(operands, &Tensor::defined))
    return Attributes::reject("a leading dimension is less than the rows");
  if (a.size(0) != b.size(0) || a.size(2) != b.size(1) ||
      d.shape() != Shape{a.size(0), a.size(1), b.size(2)} || c.shape() != d.shape()) {
    return Attributes::reject("the shapes do not fit");
  }
  const auto compute = product.get<int32_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const bool as_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.dtype() == DType::float32;
  const DType wide = promote(a.dtype(), DType::float32);
  if (a.dtype() != b.dtype() || c.dtype() != d.dtype() ||
      (d.dtype() != a.dtype() && d.dtype() != wide) ||
      dtype_of(product.get<cudaDataType_t>(CUBLASLT_MATMUL_DESC_SCALE_TYPE)) != wide ||
      (!as_tf32 && compute != (wide == DType::float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F))) {
    return Attributes::reject(
        "the types of the matrices, the factors and the computation do not fit");
  }

  Choice choice{};
  std::memcpy(&choice, algorithm, sizeof(choice));
  if (choice.is_refused) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (static_cast<int64_t>(workspace_bytes) < choice.workspace_bytes)
    return Attributes::reject("the workspace is too small");
  std::vector<Pointer> pointers;
  for (const Tensor& x : operands) {
    const int64_t alignment = choice.alignments.at(pointers.size());
    if (x.size(0) > 1 && x.stride(0) * size_of(x.dtype()) % alignment != 0)
      return Attributes::reject("a batch's later matrices are less aligned than was promised");
    pointers.push_back({x.raw_data(), x.storage()->bytes(), alignment});
  }
  if (workspace_bytes > 0)
    pointers.push_back({workspace, static_cast<int64_t>(workspace_bytes), 256});
  Tensor bias;
  if (product.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    bias = view_of(product.get<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), d.dtype(),
                   {d.size(1)}, {1});
    pointers.push_back({bias.raw_data(), bias.storage()->bytes(), 16});
  }
  const auto held = lock();
  for (const Tensor& x : {a, b, c_data != d_data ? c : Tensor(), d, bias})
    activity().library_bytes += distinct_bytes(x);
  const auto run = [=, first = view_of(alpha, wide, {}, {}).item(),
                    second = view_of(beta, wide, {}, {}).item()] {
    multiply(operands, bias, first, second, as_tf32);
  };
  return launch("cuBLASLt", stream, pointers, run) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                  : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

Symbols cublas_symbols() {
  const auto set = [](auto descriptor, auto name, const void* value, size_t bytes) {
    return attributes(descriptor).set(name, value, bytes);
  };
  const auto destroy = [](auto descriptor) {
    delete &attributes(descriptor);
    return CUBLAS_STATUS_SUCCESS;
  };
  return {
      {"cublasLtGetStatusString", as<decltype(cublasLtGetStatusString)>(
                                      [](auto) { return cudaGetErrorString(cudaErrorUnknown); })},
      {"cublasLtCreate", as<decltype(cublasLtCreate)>([](auto* handle) {
         const auto held = lock();
         return check_not_capturing("cublasLtCreate") == cudaSuccess
                    ? create(handle, {})
                    : CUBLAS_STATUS_NOT_INITIALIZED;
       })},
      {"cublasLtMatmulDescCreate",
       as<decltype(cublasLtMatmulDescCreate)>([](auto* made, auto compute, auto scale) {
         return create(
             made, Attributes()
                       .declare(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute)
                       .declare(CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale)
                       .declare(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N)
                       .declare(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N)
                       .declare(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT)
                       .declare(CUBLASLT_MATMUL_DESC_BIAS_POINTER, static_cast<void*>(nullptr)));
       })},
      {"cublasLtMatrixLayoutCreate",
       as<decltype(cublasLtMatrixLayoutCreate)>([](auto* made, auto type, auto rows, auto columns,
                                                   auto leading) {
         return create(made, Attributes()
                                 .declare(CUBLASLT_MATRIX_LAYOUT_TYPE, type)
                                 .declare(CUBLASLT_MATRIX_LAYOUT_ROWS, rows)
                                 .declare(CUBLASLT_MATRIX_LAYOUT_COLS, columns)
                                 .declare(CUBLASLT_MATRIX_LAYOUT_LD, leading)
                                 .declare(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t{1})
                                 .declare(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{0}));
       })},
      {"cublasLtMatmulPreferenceCreate",
       as<decltype(cublasLtMatmulPreferenceCreate)>([](auto* made) {
         Attributes defaults;
         for (int i = 0; i < 4; ++i)
           defaults.declare<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
         return create(made, defaults.declare<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0)
                                 .declare(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                          CUBLASLT_REDUCTION_SCHEME_MASK));
       })},
      {"cublasLtMatmulDescSetAttribute", as<decltype(cublasLtMatmulDescSetAttribute)>(set)},
      {"cublasLtMatrixLayoutSetAttribute", as<decltype(cublasLtMatrixLayoutSetAttribute)>(set)},
      {"cublasLtMatmulPreferenceSetAttribute",
       as<decltype(cublasLtMatmulPreferenceSetAttribute)>(set)},
      {"cublasLtMatmulDescDestroy", as<decltype(cublasLtMatmulDescDestroy)>(destroy)},
      {"cublasLtMatrixLayoutDestroy", as<decltype(cublasLtMatrixLayoutDestroy)>(destroy)},
      {"cublasLtMatmulPreferenceDestroy", as<decltype(cublasLtMatmulPreferenceDestroy)>(destroy)},
      {"cublasLtMatmulAlgoGetHeuristic",
       as<decltype(cublasLtMatmulAlgoGetHeuristic)>(
           [](auto, auto operation, auto, auto, auto, auto, auto preference, int most,
              auto* results,
              int* found) { return choose(operation, preference, most, results, found); })},
      {"cublasLtMatmul", as<decltype(cublasLtMatmul)>(matmul)},
  };
}

}  // namespace stretto::emulator
