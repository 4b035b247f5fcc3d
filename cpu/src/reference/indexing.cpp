#include "stretto/core/kernels/indexing.h"

#include "core/check.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// Calls `visit(i, j)` with the offset of each element of `listed`, and that of the element of
/// `indexed` that its index picks. Each line along `dim` has one thread, so writes do not race.
template <class Visit>
void for_each_pick(const char* op, int dim, const Tensor& index, const Tensor& listed,
                   const Tensor& indexed, const Visit& visit) {
  if (index.numel() == 0) return;
  const int64_t length = index.size(dim);
  const int64_t size = indexed.size(dim);
  require(size > 0, "{}: dimension {} of shape {} is empty", op, dim, indexed.shape());
  const Tensor index_starts = line_starts(index, dim);
  const StridedLoop lines(line_starts(listed, dim), index_starts,
                          views::restride(indexed, index_starts.shape(), indexed.strides()));
  const auto* picks = index.data<int64_t>();
  const int64_t listed_step = listed.stride(dim);
  const int64_t index_step = index.stride(dim);
  const int64_t indexed_step = indexed.stride(dim);
  parallel_ranges(lines.size(), 2 * length, [&](int64_t begin, int64_t end) {
    // Whichever of the two loops is inside should be the one that walks through memory.
    const int64_t block = listed_step == 1 ? length : 1;
    for (int64_t first = 0; first < length; first += block) {
      lines.for_each(begin, end, [&](const auto& at) {
        for (int64_t i = first; i < first + block; ++i) {
          const int64_t pick = picks[at[1] + i * index_step];
          require(pick >= 0 && pick < size, "{}: index {} is outside dimension {}, of size {}", op,
                  pick, dim, size);
          visit(at[0] + i * listed_step, at[2] + pick * indexed_step);
        }
      });
    }
  });
}

void gather(const Gather& k) {
  with_compute_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const Out<T> output(k.output);
    for_each_pick(Gather::name, k.dim, k.index, output.tensor(), input.tensor(),
                  [&](int64_t to, int64_t from) { output[to] = input[from]; });
  });
}

void scatter_add(const ScatterAdd& k) {
  with_compute_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const InOut<T> output(k.output);
    for_each_pick(ScatterAdd::name, k.dim, k.index, input.tensor(), output.tensor(),
                  [&](int64_t from, int64_t to) { output[to] += input[from]; });
  });
}

}  // namespace

void add_indexing(Table& table) {
  add(table, gather);
  add(table, scatter_add);
}

}  // namespace stretto::cpu::reference
