#include <vector>

#include "core/kernels/filter_order.h"
#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/numbers.cuh"

// The list of copies is the kernel's argument, so nothing is uploaded, and a graph keeps it.
namespace stretto::cuda {
namespace {

using namespace kernels;

constexpr int copy_width = 8;
constexpr uint32_t elements_per_block = block_size * copy_width * 2;
constexpr size_t most_copies = 120;  // Arguments may take 4 kB.

struct CopyList {
  struct Entry {
    const void* input;
    void* output;
    uint32_t count;
    uint32_t first_block;
    FilterOrder input_order;
  };

  __device__ const Entry& entry_of_block() const {
    uint32_t first = 0;
    for (uint32_t beyond = size; beyond - first > 1;) {
      const uint32_t middle = (first + beyond) / 2;
      (entries[middle].first_block <= blockIdx.x ? first : beyond) = middle;
    }
    return entries[first];
  }

  std::array<Entry, most_copies> entries{};
  uint32_t size = 0;
  uint32_t blocks = 0;
};

template <class To, class From>
STRETTO_KERNEL void copy_many_kernel(const __grid_constant__ CopyList list) {
  const CopyList::Entry entry = list.entry_of_block();
  const auto* input = static_cast<const From*>(entry.input);
  auto* output = static_cast<To*>(entry.output);
  const FilterOrder& order = entry.input_order;
  const uint32_t begin = (blockIdx.x - entry.first_block) * elements_per_block;
  const uint32_t end = std::min(begin + elements_per_block, entry.count);
  const uint32_t packed_end = order.is_unchanged() ? end / copy_width * copy_width : begin;
  for (uint32_t at = begin + threadIdx.x * copy_width; at < packed_end;
       at += block_size * copy_width)
    store(output + at, load<copy_width>(input + at));
  for (uint32_t at = packed_end + threadIdx.x; at < end; at += block_size)
    output[at] = convert<To>(input[order(at)]);
}

/// Makes the copies that `suits` accepts, and removes them from `copies`.
template <class To, class From, class Suits>
void copy_together(std::vector<Copy>& copies, const Suits& suits, Stream stream) {
  CopyList list;
  CopyMany listed;
  const auto flush = [&] {
    launch(listed, copy_many_kernel<To, From>, list.blocks, stream, list);
    list = {};
    listed = {};
  };
  std::erase_if(copies, [&](const Copy& k) {
    const std::optional<FilterOrder> order = order_in(k.input, k.output);
    if (!order || !suits(k.output.dtype(), k.input.dtype()) || k.output.numel() > INT32_MAX ||
        !is_aligned(k.input, copy_width) || !is_aligned(k.output, copy_width))
      return false;
    if (k.output.numel() == 0) return true;
    const auto count = static_cast<uint32_t>(k.output.numel());
    list.entries.at(list.size++) = {in<void>(k.input), out<void>(k.output), count, list.blocks,
                                    *order};
    list.blocks += static_cast<uint32_t>(ceil_div(count, elements_per_block));
    listed.copies.push_back(k);
    if (list.size == most_copies) flush();
    return true;
  });
  flush();
}

void copy_many(const CopyMany& k, Stream stream) {
  const auto keeps = [](int64_t size) {
    return [size](DType to, DType from) { return to == from && size_of(to) == size; };
  };
  const auto widens = [](DType narrow) {
    return [narrow](DType to, DType from) { return to == DType::float32 && from == narrow; };
  };
  std::vector<Copy> rest = k.copies;
  copy_together<uint16_t, uint16_t>(rest, keeps(2), stream);
  copy_together<uint32_t, uint32_t>(rest, keeps(4), stream);
  copy_together<float, __half>(rest, widens(DType::float16), stream);
  copy_together<float, __nv_bfloat16>(rest, widens(DType::bfloat16), stream);
  for (const Copy& one : rest) copy(one, stream);
}

}  // namespace

void add_copy_many(Table& table) { add(table, copy_many); }

}  // namespace stretto::cuda
