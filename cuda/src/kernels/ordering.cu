#include <cstring>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <functional>

#include "allocator.h"
#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/offsets.cuh"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/kernels/ordering.h"

// CUB is slow to compile, so it is confined to this file, and to one type of key.
namespace stretto::cuda {
namespace {

using namespace kernels;

/// An unsigned number that sorts as `value` does.
template <class Bits, class Float>
__device__ Bits sortable(Float value) {
  constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (is_nan(value)) return ~Bits{};
  if (value == 0) return sign;
  Bits bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return value < 0 ? ~bits : bits | sign;
}

constexpr int key_bits(DType dtype) {
  return dtype == DType::float64 || dtype == DType::int64 ? 64 : 32;
}

STRETTO_KERNEL void value_keys_kernel(AnyElements input, int64_t count, bool descending,
                                      uint64_t* keys, int64_t* places) {
  for (int64_t i = thread_number(); i < count; i += thread_count()) {
    uint64_t key = 0;
    if (!is_floating(input.dtype)) {
      key = static_cast<uint64_t>(input.get<int64_t>(i)) +
            (uint64_t{1} << (key_bits(input.dtype) - 1));
    } else {
      key = input.dtype == DType::float64 ? sortable<uint64_t>(input.get<double>(i))
                                          : sortable<uint32_t>(input.get<float>(i));
    }
    keys[i] = descending ? ~key : key;
    places[i] = i;
  }
}

/// Splits each place into its row and its column. Either result is optional.
STRETTO_KERNEL void split_kernel(const int64_t* places, int64_t count, Divisor length,
                                 uint64_t* rows, int64_t* columns) {
  for (int64_t i = thread_number(); i < count; i += thread_count()) {
    int64_t row = places[i];
    const int64_t column = length.take(row);
    if (rows != nullptr) rows[i] = row;
    if (columns != nullptr) columns[i] = column;
  }
}

/// CUB starts a new total wherever the key changes.
STRETTO_KERNEL void row_parity_kernel(int64_t count, Divisor length, uint8_t* keys) {
  for (int64_t i = thread_number(); i < count; i += thread_count())
    keys[i] = length.quotient(i) % 2;
}

template <class T>
STRETTO_KERNEL void serial_sum_kernel(const T* input, int64_t rows, int64_t length, T* output) {
  for (int64_t row = thread_number(); row < rows; row += thread_count()) {
    T total = 0;
    for (int64_t i = row * length; i < (row + 1) * length; ++i) output[i] = total += input[i];
  }
}

/// A call to CUB is made twice: first without a workspace, to learn its size.
template <class Call>
void with_workspace(const Label& label, Stream stream, const Call& call) {
  if (is_counting(stream.device)) return label.count_call_of("CUB");
  const char* name = label.name();
  size_t bytes = 0;
  check(call(nullptr, bytes), name);
  const Tensor workspace = scratch({static_cast<int64_t>(bytes)}, DType::uint8, stream);
  check(call(workspace.mutable_raw_data(), bytes), name);
}

/// Sorts all the elements by value, and then, keeping that order, by row. Unlike a sort with a
/// block for each row, this fills the GPU whatever the shape.
void arg_sort(const ArgSort& k, Stream stream) {
  const int64_t count = k.input.numel();
  const int64_t blocks = blocks_for(count, stream);
  const Divisor length(k.input.size(1));
  std::array<Tensor, 4> buffers;
  for (Tensor& buffer : buffers) buffer = scratch({count}, DType::int64, stream);
  cub::DoubleBuffer<uint64_t> keys(out<uint64_t>(buffers[0]), out<uint64_t>(buffers[1]));
  cub::DoubleBuffer<int64_t> places(out<int64_t>(buffers[2]), out<int64_t>(buffers[3]));
  const auto sort_by_low_bits = [&](int bits) {
    with_workspace({ArgSort::name, {buffers[0], buffers[1], buffers[2], buffers[3]}}, stream,
                   [&](void* workspace, size_t& bytes) {
                     return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, places, count,
                                                            0, bits, native(stream));
                   });
  };

  launch({ArgSort::name, {k.input, buffers[0], buffers[2]}}, value_keys_kernel, blocks, stream,
         AnyElements::reading(k.input), count, k.descending, keys.Current(), places.Current());
  sort_by_low_bits(key_bits(k.input.dtype()));
  if (const auto last_row = static_cast<uint64_t>(k.input.size(0) - 1); last_row > 0) {
    launch({ArgSort::name, {buffers[2], k.indices}}, split_kernel, blocks, stream, places.Current(),
           count, length, keys.Current(), nullptr);
    sort_by_low_bits(static_cast<int>(std::bit_width(last_row)));
  }
  launch({ArgSort::name, {buffers[2], k.indices}}, split_kernel, blocks, stream, places.Current(),
         count, length, nullptr, out<int64_t>(k.indices));
}

template <class T>
void scan(const CumulativeSum& k, Stream stream) {
  const int64_t count = k.input.numel();
  // CUB's order of addition varies, and it spills registers if it counts in 64 bits.
  if ((is_float<T> && kernel_policy().deterministic) ||
      count > std::numeric_limits<int32_t>::max()) {
    return launch(k, serial_sum_kernel<T>, blocks_for(k.input.size(0), stream), stream,
                  in<T>(k.input), k.input.size(0), k.input.size(1), out<T>(k.output));
  }
  const Tensor keys = scratch({count}, DType::uint8, stream);
  launch({CumulativeSum::name, {keys}}, row_parity_kernel, blocks_for(count, stream), stream, count,
         Divisor(k.input.size(1)), out<uint8_t>(keys));
  with_workspace({CumulativeSum::name, {keys, k.input, k.output}}, stream,
                 [&](void* workspace, size_t& bytes) {
                   return cub::DeviceScan::InclusiveSumByKey(
                       workspace, bytes, in<uint8_t>(keys), in<T>(k.input), out<T>(k.output),
                       static_cast<int32_t>(count), std::equal_to<>(), native(stream));
                 });
}

void cumulative_sum(const CumulativeSum& k, Stream stream) {
  is_floating(k.input.dtype()) ? scan<double>(k, stream) : scan<int64_t>(k, stream);
}

}  // namespace

void add_ordering(Table& table) {
  add(table, arg_sort, "cub");
  add(table, cumulative_sum, "cub");
}

}  // namespace stretto::cuda
