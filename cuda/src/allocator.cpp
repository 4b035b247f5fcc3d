#include "allocator.h"

#include <algorithm>
#include <array>

#include "capture.h"
#include "core/check.h"
#include "core/memory/caching_allocator.h"
#include "core/memory/storage.h"
#include "counting.h"
#include "cuda/backend.h"
#include "devices.h"
#include "platform.h"
#include "status.h"
#include "streams.h"
#include "transfers.h"

namespace stretto::cuda {

struct Pool {
  Pool(Stream stream, bool is_for_graphs, MemoryStats& stats)
      : stream(stream),
        is_for_graphs(is_for_graphs),
        blocks({.allocate = [this, &stats](int64_t bytes) { return take_segment(bytes, stats); },
                .release =
                    [&stats](std::byte* segment, int64_t bytes) {
                      stats.reserved_bytes -= bytes;
                      check(cudaFree(segment), "cudaFree");
                    },
                .alignment = 256,
                .largest_growth = int64_t{256} << 20}) {}

  std::byte* take_segment(int64_t bytes, MemoryStats& stats) const {
    select(stream.device);
    const RelaxedCapture relaxed;
    void* segment = nullptr;
    const cudaError_t status = cudaMalloc(&segment, bytes);
    if (status == cudaErrorMemoryAllocation) {
      forget_error();
      return nullptr;
    }
    check(status, "cudaMalloc");
    stats.reserved_bytes += bytes;
    stats.peak_reserved_bytes = std::max(stats.peak_reserved_bytes, stats.reserved_bytes);
    ++stats.system_allocations;
    return static_cast<std::byte*>(segment);
  }

  Stream stream;
  bool is_for_graphs;
  CachingAllocator blocks;
};

namespace {

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) * 0x1p-20);
}

struct Counters {
  explicit Counters(Stream stream) : values(scratch({counter_count}, DType::int32, stream)) {
    select(stream.device);
    check(cudaMemsetAsync(values.mutable_raw_data(), 0, values.storage()->bytes(), native(stream)),
          "cudaMemsetAsync");
  }

  Tensor values;
};

}  // namespace

Pool& Allocator::pool_for(Stream stream) {
  if (const Capture* capture = Capture::on(stream)) return *capture->pool;
  for (const std::shared_ptr<Pool>& pool : pools_) {
    if (!pool->is_for_graphs && pool->stream.handle == stream.handle) return *pool;
  }
  return *pools_.emplace_back(std::make_shared<Pool>(stream, false, stats_));
}

std::shared_ptr<Pool> Allocator::new_graph_pool(Stream home) {
  const std::scoped_lock lock(mutex_);
  return pools_.emplace_back(std::make_shared<Pool>(home, true, stats_));
}

std::byte* Allocator::try_allocate(int64_t bytes, Stream stream) {
  const std::scoped_lock lock(mutex_);
  Pool& pool = pool_for(stream);
  const bool may_fit = static_cast<size_t>(bytes) < properties(device_).totalGlobalMem;
  std::byte* address = may_fit ? pool.blocks.try_allocate(bytes + platform::guard_bytes) : nullptr;
  if (address == nullptr) return nullptr;
  blocks_.emplace(address, Block{&pool, bytes});
  stats_.allocated_bytes += bytes;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  platform::note_allocated(address, bytes, stream);
  return address;
}

std::shared_ptr<Storage> Allocator::allocate(int64_t bytes, Stream stream) {
  std::byte* address = try_allocate(bytes, stream);
  if (address == nullptr) {
    empty_cache();
    address = try_allocate(bytes, stream);
    const std::scoped_lock lock(mutex_);
    ++stats_.allocation_retries;
  }
  if (address == nullptr) {
    const MemoryStats now = stats();
    fail<OutOfMemory>(
        "out of memory on {}: asked for {}, with {} held by tensors, {} reserved in all, and {} of "
        "{} free; use smaller batches, device_train_microbatch_size, or capture_graphs: false",
        device_, mebibytes(bytes), mebibytes(now.allocated_bytes), mebibytes(now.reserved_bytes),
        mebibytes(now.free_bytes),
        mebibytes(static_cast<int64_t>(properties(device_).totalGlobalMem)));
  }
  return std::make_shared<Storage>(
      address, bytes, [this](void* data) { release(static_cast<std::byte*>(data)); }, device_,
      &backend());
}

/// A parameter's storage lies inside its optimizer's block, and a host program's in none.
Allocator::Block* Allocator::block_of(const Storage& storage) {
  const auto next = blocks_.upper_bound(storage.data());
  if (next == blocks_.begin()) return nullptr;
  auto& [address, block] = *std::prev(next);
  return storage.data() <= address + block.bytes ? &block : nullptr;
}

bool Allocator::lies_in(const Pool& pool, const Storage& storage) {
  const std::scoped_lock lock(mutex_);
  const Block* block = block_of(storage);
  return block != nullptr && block->pool == &pool;
}

void Allocator::share(const Storage& storage, Stream other) {
  if (Capture::on(other) != nullptr) return;  // Whoever captures must keep the tensor anyway.
  const std::scoped_lock lock(mutex_);
  Block* block = block_of(storage);
  if (block == nullptr || block->pool->stream.handle == other.handle) return;
  if (std::ranges::count(block->other_streams, other.handle, &Stream::handle) == 0)
    block->other_streams.push_back(other);
}

void Allocator::release(std::byte* address) noexcept {
  const std::scoped_lock lock(mutex_);
  const Block block = std::move(blocks_.extract(address).mapped());
  stats_.allocated_bytes -= block.bytes;
  platform::note_released(address);
  try {
    for (const Stream other : block.other_streams) Event(other).precede(block.pool->stream);
  } catch (const Error&) {
    return;  // The device has failed, or CUDA is shutting down. The block is never used again.
  }
  block.pool->blocks.release(address);
}

MemoryStats Allocator::stats() const {
  select(device_);
  const RelaxedCapture relaxed;
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  const std::scoped_lock lock(mutex_);
  MemoryStats now = stats_;
  now.free_bytes = static_cast<int64_t>(free);
  return now;
}

void Allocator::empty_cache() {
  const auto no_capture = Capture::exclude_all();
  if (!no_capture) return;
  select(device_);
  // cudaFree may wait for the work that still uses the memory, but does not promise to.
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  empty_pinned_cache();
  const std::scoped_lock lock(mutex_);
  const auto has_no_graph = [](const std::shared_ptr<Pool>& pool) { return pool.use_count() == 1; };
  for (const std::shared_ptr<Pool>& pool : pools_) {
    if (has_no_graph(pool)) pool->blocks.empty_cache();
  }
  std::erase_if(pools_, [&](const std::shared_ptr<Pool>& pool) {
    return has_no_graph(pool) && pool->blocks.stats().reserved_bytes == 0;
  });
}

Allocator& allocator(Device device) {
  // Never destroyed, because tensors in static variables may outlive them.
  static const auto all = [] {
    std::array<Allocator*, most_devices> made{};
    for (int index = 0; index < most_devices; ++index)
      made.at(index) = new Allocator(Device::gpu(index));
    return made;
  }();
  return *all.at(device.index);
}

Tensor scratch(const Shape& shape, DType dtype, Stream stream, Layout layout) {
  Backend& owner = is_counting(stream.device) ? counting_backend() : backend();
  return {owner.allocate(shape.numel() * size_of(dtype), stream), dtype, shape,
          strides_for(shape, layout)};
}

unsigned* counters(Stream stream) {
  if (is_counting(stream.device)) return nullptr;
  return static_cast<unsigned*>(state_for<Counters>(stream).values.mutable_raw_data());
}

}  // namespace stretto::cuda
