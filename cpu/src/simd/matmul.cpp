#include "stretto/core/kernels/matmul.h"

#include <algorithm>

#include "cpu/backend.h"
#include "families.h"
#include "simd/product.h"
#include "simd/scratch.h"
#include "threads.h"

// Divides products between the threads.
namespace stretto::cpu::simd {
namespace {

constexpr int64_t terms_per_cycle = 32;

/// A dimension of size 1 may have any stride, so it is given the one that says least.
MatrixView<const float> matrix_of(const Tensor& x, int64_t batch) {
  return {x.data<float>() + batch * x.stride(0), x.size(1) > 1 ? x.stride(1) : 1,
          x.size(2) > 1 ? x.stride(2) : 1};
}

/// Each part has a result of its own, and these are added up in order.
void multiply_by_terms(const MatrixProduct& p, int parts) {
  const int64_t size = round_up(p.rows * p.columns, panel_width);
  const Scratch others((parts - 1) * size);
  parallel_parts(p.depth, parts, [&](int part, int64_t begin, int64_t end) {
    MatrixProduct own = p.terms(begin, end - begin);
    if (part > 0) {
      own.start = {};
      own.result = {others.data() + (part - 1) * size, p.columns};
    }
    multiply(own);
  });
  for (int part = 1; part < parts; ++part) {
    const float* terms = others.data() + (part - 1) * size;
    for (int64_t i = 0; i < p.rows * p.columns; ++i) p.result.data[i] += terms[i];
  }
}

void multiply_in_parallel(const MatrixProduct& p) {
  // Reading a factor takes longer than multiplying it by only a few rows or columns.
  const int64_t counted = std::max<int64_t>(p.rows, 8) * std::max<int64_t>(p.columns, panel_width);
  const int parts = parts_for(counted, ceil_div(p.depth, terms_per_cycle));
  if (parts == 1) return multiply(p);
  if (p.depth >= 2 * parts * std::max(p.rows, p.columns)) return multiply_by_terms(p, parts);
  const bool by_rows = p.rows >= p.columns;
  const int64_t length = by_rows ? p.rows : p.columns;
  parallel_parts(panels_for(length), parts, [&](int /*part*/, int64_t begin, int64_t end) {
    const int64_t first = begin * panel_width;
    const int64_t count = std::min(end * panel_width, length) - first;
    if (count > 0)
      multiply(by_rows ? p.part(first, count, 0, p.columns) : p.part(0, p.rows, first, count));
  });
}

void multiply_batches(const Tensor& left, const Tensor& right, const Tensor& start,
                      const Tensor& output) {
  const int64_t batches = output.size(0);
  const int64_t rows = output.size(1);
  const int64_t columns = output.size(2);
  const int64_t depth = left.size(2);
  const auto product = [&, results = output.mutable_data<float>()](int64_t b) {
    float* result = results + b * rows * columns;
    MatrixProduct p{
        matrix_of(left, b), matrix_of(right, b), {}, {result, columns}, rows, columns, depth};
    if (start.is(output)) {
      p.start = {result, columns};
    } else if (start.defined()) {
      p.start = {start.data<float>(), 0};
    }
    return p;
  };
  if (batches >= thread_count()) {
    parallel_for(batches, ceil_div(rows * columns * depth, terms_per_cycle) + 256,
                 [&](int64_t b) { multiply(product(b)); });
  } else {
    for (int64_t b = 0; b < batches; ++b) multiply_in_parallel(product(b));
  }
}

}  // namespace

void add_matmul(kernels::Table& table, bool (*is_better_served)(const Tensor&, const Tensor&)) {
  using namespace kernels;
  const auto claims = [=](const auto& k) {
    // Beyond this, the rounding of the totals of its blocks would show.
    constexpr int64_t most_terms = int64_t{1} << 18;
    return k.left.dtype() == DType::float32 && k.left.size(2) <= most_terms &&
           !is_better_served(k.left, k.right);
  };
  table.add<Matmul>({.name = "simd", .claims = claims, .run = [](const Matmul& k, Stream) {
                       multiply_batches(k.left, k.right, k.bias, k.output);
                     }});
  table.add<MatmulAdd>({.name = "simd", .claims = claims, .run = [](const MatmulAdd& k, Stream) {
                          multiply_batches(k.left, k.right, k.output, k.output);
                        }});
}

}  // namespace stretto::cpu::simd
