#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "internals.h"
#include "platform.h"
#include "status.h"

namespace stretto::emulator {
namespace {

constexpr int64_t fence_bytes = 1 << 16;  // Around each segment, and never accessible.
// Larger blocks are left untouched, so that a test of large offsets takes no memory.
constexpr int64_t most_poisoned_bytes = int64_t{1} << 28;

enum class Kind : uint8_t { device, pinned, mapped };

struct Segment {
  int64_t bytes;
  Kind kind;
  int device;
  bool has_had_blocks = false;
};

struct Memory {
  std::map<std::byte*, Segment> segments;
  std::map<std::byte*, Block> blocks;
  uint64_t blocks_made = 0;
  bool is_accessible = false;
};

Memory& memory() { return lasting<Memory>(); }

/// The entry whose bytes hold `address`, or end at it.
template <class Entry>
const std::pair<std::byte* const, Entry>* containing(const std::map<std::byte*, Entry>& entries,
                                                     const void* address) {
  auto* byte = static_cast<std::byte*>(const_cast<void*>(address));
  const auto next = entries.upper_bound(byte);
  if (next == entries.begin()) return nullptr;
  const auto& entry = *std::prev(next);
  return byte <= entry.first + entry.second.bytes ? &entry : nullptr;
}

std::optional<Kind> kind_of(const void* address) {
  const auto* segment = containing(memory().segments, address);
  return segment != nullptr ? std::optional(segment->second.kind) : std::nullopt;
}

int64_t bytes_in_use() {
  int64_t total = 0;
  for (const auto& [begin, segment] : memory().segments) {
    if (segment.kind == Kind::device && segment.device == current_device()) total += segment.bytes;
  }
  return total;
}

/// A signalling NaN in three types, which differs from block to block: arithmetic changes it, and
/// so does a copy from another guard.
std::byte guard_byte(const Block& block, int64_t i) {
  return static_cast<std::byte>(i % 2 == 0 ? 0x81 + block.serial % 61 : 0xFF);
}

void poison(const Block& block) {
  if (block.bytes <= most_poisoned_bytes) std::memset(block.begin, 0xFF, block.bytes);
  for (int64_t i = block.bytes; i < block.bytes + cuda::platform::guard_bytes; ++i)
    block.begin[i] = guard_byte(block, i);
}

Block add_block(std::byte* begin, int64_t bytes) {
  memory().segments.at(containing(memory().segments, begin)->first).has_had_blocks = true;
  return memory().blocks[begin] = {begin, bytes, memory().blocks_made++};
}

void protect(std::byte* begin, const Segment& segment, bool accessible) {
  mprotect(begin, segment.bytes + cuda::platform::guard_bytes,
           accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

/// A segment that is used before Stretto's allocator has divided it is the program's own, whole.
void make_one_block(std::byte* begin, const Segment& segment) {
  protect(begin, segment, true);
  poison(add_block(begin, segment.bytes));
  protect(begin, segment, memory().is_accessible);
}

cudaError_t allocate(const char* call, void** address, size_t size, Kind kind) {
  const auto held = lock();
  if (const cudaError_t status = check_not_capturing(call)) return status;
  const auto bytes = static_cast<int64_t>(size);
  ++activity().allocations;
  if (kind == Kind::device && bytes > machine().memory_bytes - bytes_in_use())
    return refuse(cudaErrorMemoryAllocation);
  void* pages = mmap(nullptr, bytes + 2 * fence_bytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return refuse(cudaErrorMemoryAllocation);
  std::byte* begin = static_cast<std::byte*>(pages) + fence_bytes;
  if (kind != Kind::device) {
    mprotect(begin, bytes, PROT_READ | PROT_WRITE);
    std::memset(begin, 0xFF, bytes);
  }
  memory().segments[begin] = {bytes, kind, current_device()};
  *address = begin;
  return cudaSuccess;
}

cudaError_t release(const char* call, void* address) {
  const auto held = lock();
  if (const cudaError_t status = cudaDeviceSynchronize()) return status;
  const auto segment = memory().segments.extract(static_cast<std::byte*>(address));
  if (segment.empty())
    return violation(fmt::format("{} was given an address that is not allocated", call));
  memory().blocks.erase(segment.key());
  munmap(segment.key() - fence_bytes, segment.mapped().bytes + 2 * fence_bytes);
  return cudaSuccess;
}

}  // namespace

bool is_address(uintptr_t word) {
  // Stacks, heaps and mappings all lie above this, and sizes and strides below.
  constexpr uintptr_t lowest = uintptr_t{1} << 45U;
  if (word < lowest || word >> 48U != 0) return false;
  auto* address = reinterpret_cast<std::byte*>(word);  // NOLINT(performance-no-int-to-ptr)
  const auto held = lock();
  unsigned char resident = 0;
  return kind_of(address) || mincore(address - word % getpagesize(), 1, &resident) == 0;
}

std::optional<std::string> find_block(const Pointer& pointer, std::vector<Block>& blocks) {
  const auto* segment = containing(memory().segments, pointer.address);
  if (segment == nullptr || segment->second.kind == Kind::pinned) return "a host pointer";
  if (segment->second.kind == Kind::mapped) return std::nullopt;
  if (segment->second.device != current_device()) return "a pointer to another GPU's memory";
  if (!segment->second.has_had_blocks) make_one_block(segment->first, segment->second);
  const auto* entry = containing(memory().blocks, pointer.address);
  if (entry == nullptr) return "a pointer to memory that has been released";
  const Block& block = entry->second;
  const int64_t room = block.begin + block.bytes - static_cast<const std::byte*>(pointer.address);
  if (pointer.bytes > room)
    return fmt::format("a size or strides that reach {} bytes, where there are {}", pointer.bytes,
                       room);
  if (reinterpret_cast<uintptr_t>(pointer.address) % pointer.alignment != 0) {
    return fmt::format("a pointer that is not aligned to {} bytes", pointer.alignment);
  }
  blocks.push_back(block);
  return std::nullopt;
}

bool is_allocated(const Block& block) { return kind_of(block.begin) == Kind::device; }

bool is_guard_intact(const Block& block) {
  for (int64_t i = block.bytes; i < block.bytes + cuda::platform::guard_bytes; ++i) {
    if (block.begin[i] != guard_byte(block, i)) return false;
  }
  return true;
}

void set_memory_accessible(bool accessible) {
  if (std::exchange(memory().is_accessible, accessible) == accessible) return;
  for (const auto& [begin, segment] : memory().segments) {
    if (segment.kind == Kind::device) protect(begin, segment, accessible);
  }
}

}  // namespace stretto::emulator

using namespace stretto;
using namespace stretto::emulator;

void cuda::platform::note_allocated(void* block, int64_t bytes, Stream stream) {
  const auto held = lock();
  const Block made = add_block(static_cast<std::byte*>(block), bytes);
  enqueue(native(stream), {new_tensor, {made}, [made] { poison(made); }});
}

void cuda::platform::note_released(void* block) {
  const auto held = lock();
  memory().blocks.erase(static_cast<std::byte*>(block));
}

cudaError_t cudaMalloc(void** address, size_t size) {
  return allocate("cudaMalloc", address, size, Kind::device);
}
cudaError_t cudaFree(void* address) { return release("cudaFree", address); }
cudaError_t cudaFreeHost(void* address) { return release("cudaFreeHost", address); }

cudaError_t cudaHostAlloc(void** address, size_t size, unsigned flags) {
  return allocate("cudaHostAlloc", address, size,
                  (flags & cudaHostAllocMapped) != 0 ? Kind::mapped : Kind::pinned);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto held = lock();
  *total = machine().memory_bytes;
  *free = std::max<int64_t>(machine().memory_bytes - bytes_in_use(), 0);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t count, cudaStream_t stream) {
  return launch("cudaMemsetAsync", stream, {{address, static_cast<int64_t>(count)}},
                [=] { std::memset(address, value, count); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto held = lock();
  const auto bytes = static_cast<int64_t>(count);
  // The host's side is read or written only when the copy runs.
  Work work{"cudaMemcpyAsync", {}, [=] { std::memcpy(dst, src, count); }};
  for (const auto& [address, is_on_host] :
       {std::pair<const void*, bool>(dst, kind == cudaMemcpyDeviceToHost),
        {src, kind == cudaMemcpyHostToDevice}}) {
    if (is_on_host && kind_of(address) != Kind::pinned)
      return violation(
          "cudaMemcpyAsync was given host memory that is not pinned, and so would block");
    if (is_on_host) continue;
    if (const auto wrong = find_block({address, bytes}, work.blocks))
      return violation("cudaMemcpyAsync was given " + *wrong);
    work.spans.push_back(span_of({address, bytes}));
  }
  if (kind == cudaMemcpyHostToDevice) {
    activity().uploaded_bytes += bytes;
    activity().overlapped_uploads += follows_last_kernel(stream) ? 0 : 1;
  }
  return enqueue(stream, std::move(work));
}
