#include "stretto/core/kernels/indexing.h"

#include <cstring>

#include "core/check.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// Calls `visit(i, j, count)` with the offset of each run of elements of `listed`, and that of the
/// run of `indexed` that its index picks. Each line along `dim` has one thread, so writes do not
/// race.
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
  const auto visit_pick = [&](const auto& at, int64_t i, int64_t count) {
    const int64_t pick = picks[at[1] + i * index_step];
    require(pick >= 0 && pick < size, "{}: index {} is outside dimension {}, of size {}", op, pick,
            dim, size);
    visit(at[0] + i * listed_step, at[2] + pick * indexed_step, count);
  };
  const bool picks_rows = lines.steps() == std::array<int64_t, 3>{1, 0, 1};
  parallel_ranges(lines.size(), picks_rows ? length : 2 * length, [&](int64_t begin, int64_t end) {
    // Whichever of the two loops is inside should be the one that walks through memory.
    if (picks_rows) {
      lines.for_each_run(begin, end, [&](const auto& at, int64_t count) {
        for (int64_t i = 0; i < length; ++i) visit_pick(at, i, count);
      });
      return;
    }
    const int64_t block = listed_step == 1 ? length : 1;
    for (int64_t first = 0; first < length; first += block) {
      lines.for_each(begin, end, [&](const auto& at) {
        for (int64_t i = first; i < first + block; ++i) visit_pick(at, i, 1);
      });
    }
  });
}

/// Calls `visit(copy)`, where `copy(to, from, count)` moves elements of any type between the two.
template <class Visit>
void with_copier(const Tensor& input, const Tensor& output, const Visit& visit) {
  const auto* source = static_cast<const std::byte*>(input.raw_data());
  auto* destination = static_cast<std::byte*>(output.mutable_raw_data());
  const auto in_units_of = [&](auto bytes) {
    visit([=](int64_t to, int64_t from, int64_t count) {
      std::memcpy(destination + to * bytes, source + from * bytes, count * bytes);
    });
  };
  // A constant size makes the copy of one element a single instruction.
  const int64_t bytes = size_of(input.dtype());
  bytes == 4 ? in_units_of(std::integral_constant<int64_t, 4>()) : in_units_of(bytes);
}

void gather(const Gather& k) {
  with_copier(k.input, k.output, [&](const auto& copy) {
    for_each_pick(Gather::name, k.dim, k.index, k.output, k.input, copy);
  });
}

void scatter(const Scatter& k) {
  with_copier(k.input, k.output, [&](const auto& copy) {
    for_each_pick(Scatter::name, k.dim, k.index, k.input, k.output,
                  [&](int64_t from, int64_t to, int64_t count) { copy(to, from, count); });
  });
}

void scatter_add(const ScatterAdd& k) {
  with_compute_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const InOut<T> output(k.output);
    for_each_pick(ScatterAdd::name, k.dim, k.index, input.tensor(), output.tensor(),
                  [&](int64_t from, int64_t to, int64_t count) {
                    for (int64_t i = 0; i < count; ++i) output[to + i] += input[from + i];
                  });
  });
}

}  // namespace

void add_indexing(Table& table) {
  add(table, gather);
  add(table, scatter);
  add(table, scatter_add);
}

}  // namespace stretto::cpu::reference
