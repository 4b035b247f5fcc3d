#include "stretto/core/kernels/matmul.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "core/check.h"
#include "core/kernels/matrix_layout.h"
#include "cpu/backend.h"
#include "families.h"
#include "onednn/library.h"
#include "onednn/library_threads.h"
#include "threads.h"

namespace stretto::cpu::onednn {
namespace {

char transposition(const MatrixLayout& layout) { return layout.is_row_major ? 'N' : 'T'; }

/// If the result is a vector, oneDNN adds all terms to one running total, whose rounding grows with
/// it.
bool needs_pieces(const kernels::Matmul& k) {
  constexpr int64_t most_terms = 8192;
  return k.left.size(2) > most_terms && std::min(k.output.size(1), k.output.size(2)) == 1;
}

/// Some of the terms of one product in the batch.
void multiply_terms(const kernels::Matmul& k, int64_t b, int64_t first, int64_t count, bool adds,
                    float* result) {
  const MatrixLayout left(k.left);
  const MatrixLayout right(k.right);
  const dnnl_status_t status = dnnl_sgemm(
      transposition(left), transposition(right), left.rows, right.columns, count, 1,
      k.left.data<float>() + b * left.batch_stride + first * (left.is_row_major ? 1 : left.leading),
      left.leading,
      k.right.data<float>() + b * right.batch_stride +
          first * (right.is_row_major ? right.leading : 1),
      right.leading, adds ? 1 : 0, result, right.columns);
  require(status == dnnl_success, "matmul: oneDNN refused shapes {} and {} with status {}",
          k.left.shape(), k.right.shape(), static_cast<int>(status));
}

void multiply_in_pieces(const kernels::Matmul& k, int64_t b, bool adds, float* result) {
  constexpr int64_t piece = 2048;
  const int64_t depth = k.left.size(2);
  std::vector<double> totals(k.output.size(1) * k.output.size(2));
  for (int64_t first = 0; first < depth; first += piece) {
    multiply_terms(k, b, first, std::min(piece, depth - first), adds && first == 0, result);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += result[i];
  }
  std::ranges::transform(totals, result, [](double total) { return static_cast<float>(total); });
}

void float_matmul(const kernels::Matmul& k, Stream /*stream*/) {
  const int64_t batches = k.output.size(0);
  const int64_t rows = k.output.size(1);
  const int64_t columns = k.output.size(2);
  const int64_t depth = k.left.size(2);
  const float* bias = k.bias.defined() ? k.bias.data<float>() : nullptr;
  auto* output = k.output.mutable_data<float>();

  // Many products are shared out whole; oneDNN stays on one thread inside a parallel region.
  const int parts = batches >= thread_count() ? parts_for(batches, rows * columns * depth) : 1;
  parallel_parts(batches, parts, [&](int /*part*/, int64_t begin, int64_t end) {
    const LibraryThreads threads;
    for (int64_t b = begin; b < end; ++b) {
      float* result = output + b * rows * columns;
      for (int64_t i = 0; bias != nullptr && i < rows; ++i) {
        std::copy_n(bias, columns, result + i * columns);
      }
      needs_pieces(k) ? multiply_in_pieces(k, b, bias != nullptr, result)
                      : multiply_terms(k, b, 0, depth, bias != nullptr, result);
    }
  });
}

/// One matrix of the batch.
dnnl::memory::desc matrix_desc(const Tensor& x) {
  const MatrixLayout layout(x);
  using Dims = dnnl::memory::dims;
  return {{layout.rows, layout.columns},
          data_type(x.dtype()),
          layout.is_row_major ? Dims{layout.leading, 1} : Dims{1, layout.leading}};
}

dnnl::memory::desc bias_desc(const Tensor& bias) {
  if (!bias.defined()) return {};
  return {{1, bias.numel()}, data_type(bias.dtype()), dnnl::memory::format_tag::ab};
}

dnnl::matmul::primitive_desc describe(const kernels::Matmul& k) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), matrix_desc(k.left), matrix_desc(k.right), bias_desc(k.bias),
          matrix_desc(k.output)};
#else
  return {dnnl::matmul::desc(matrix_desc(k.left), matrix_desc(k.right), bias_desc(k.bias),
                             matrix_desc(k.output)),
          engine()};
#endif
}

bool takes_bfloat16(const kernels::Matmul& k) try {
  return is_native_bfloat16(k.output.dtype()) && !needs_pieces(k) && is_tuned(describe(k));
} catch (const dnnl::error&) {
  return false;
}

void bfloat16_matmul(const kernels::Matmul& k, Stream /*stream*/) {
  const LibraryThreads threads;
  const dnnl::matmul primitive(describe(k));
  dnnl::stream stream(engine());
  for (int64_t b = 0; b < k.output.size(0); ++b) {
    const auto matrix = [b](const Tensor& x, const void* data) {
      return wrap(matrix_desc(x),
                  static_cast<const std::byte*>(data) + b * x.stride(0) * size_of(x.dtype()));
    };
    std::unordered_map<int, dnnl::memory> arguments{
        {DNNL_ARG_SRC, matrix(k.left, k.left.raw_data())},
        {DNNL_ARG_WEIGHTS, matrix(k.right, k.right.raw_data())},
        {DNNL_ARG_DST, matrix(k.output, k.output.mutable_raw_data())}};
    if (k.bias.defined()) arguments[DNNL_ARG_BIAS] = wrap(bias_desc(k.bias), k.bias.raw_data());
    primitive.execute(stream, arguments);
  }
  stream.wait();
}

}  // namespace

void add_matmul(kernels::Table& table) {
  table.add<kernels::Matmul>({
      .name = "onednn",
      .claims = [](const kernels::Matmul& k) { return k.left.dtype() == DType::float32; },
      .run = float_matmul,
  });
  table.add<kernels::Matmul>({.name = "onednn", .claims = takes_bfloat16, .run = bfloat16_matmul});
}

bool is_faster_for_product(const Tensor& left, const Tensor& right) {
  // It divides a product between the threads both ways, which pays once that is large every way.
  constexpr int64_t least_side = 512;
  return std::min({left.size(1), left.size(2), right.size(2)}) >= least_side;
}

std::string version() {
  const dnnl_version_t* numbers = dnnl_version();
  return fmt::format("{}.{}.{}{}{}", numbers->major, numbers->minor, numbers->patch,
                     is_native_bfloat16(DType::bfloat16) ? " with bfloat16" : "",
                     LibraryThreads::lends_team() ? "" : ", on threads of its own");
}

}  // namespace stretto::cpu::onednn
