#include "stretto/core/kernels/matmul.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "families.h"
#include "stretto/cpu/backend.h"
#include "support/check.h"
#include "threads.h"

namespace stretto::cpu::onednn {
namespace {

/// A batch of matrices as BLAS describes one.
struct Operand {
  explicit Operand(const Tensor& x) : data(x.data<float>()), batch_stride(x.stride(0)) {
    const int64_t rows = x.size(1);
    const int64_t columns = x.size(2);
    const bool row_major =
        (columns == 1 || x.stride(2) == 1) && (rows == 1 || x.stride(1) >= columns);
    transposed = row_major ? 'N' : 'T';
    leading = row_major ? std::max(x.stride(1), columns) : std::max(x.stride(2), rows);
  }

  const float* data;
  int64_t batch_stride;
  char transposed;
  int64_t leading;
};

void matmul(const kernels::Matmul& k, Stream /*stream*/) {
  const Operand left(k.left);
  const Operand right(k.right);
  const int64_t batches = k.output.size(0);
  const int64_t rows = k.output.size(1);
  const int64_t columns = k.output.size(2);
  const int64_t depth = k.left.size(2);
  const float* bias = k.bias.defined() ? k.bias.data<float>() : nullptr;
  auto* output = k.output.mutable_data<float>();

  // Many products are shared out whole; oneDNN stays on one thread inside a parallel region.
  const LibraryThreads threads;
  const int parts = batches >= thread_count() ? parts_for(batches, rows * columns * depth) : 1;
  parallel_parts(batches, parts, [&](int /*part*/, int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      float* result = output + b * rows * columns;
      for (int64_t i = 0; bias != nullptr && i < rows; ++i) {
        std::copy_n(bias, columns, result + i * columns);
      }
      const dnnl_status_t status = dnnl_sgemm(
          left.transposed, right.transposed, rows, columns, depth, 1,
          left.data + b * left.batch_stride, left.leading, right.data + b * right.batch_stride,
          right.leading, bias != nullptr ? 1 : 0, result, columns);
      require(status == dnnl_success, "matmul: oneDNN refused shapes {} and {} with status {}",
              k.left.shape(), k.right.shape(), static_cast<int>(status));
    }
  });
}

}  // namespace

void add_matmul(kernels::Table& table) {
  table.add<kernels::Matmul>({
      .name = "onednn",
      .claims = [](const kernels::Matmul& k) { return k.output.dtype() == DType::float32; },
      .run = matmul,
  });
}

std::string version() {
  const dnnl_version_t* numbers = dnnl_version();
  return fmt::format("{}.{}.{}", numbers->major, numbers->minor, numbers->patch);
}

}  // namespace stretto::cpu::onednn
