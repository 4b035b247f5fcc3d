#include "core/memory/caching_allocator.h"

#include <algorithm>

#include "core/check.h"

namespace stretto {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;
constexpr int64_t largest_small_block = mebibyte / 4;
constexpr int64_t segment_granule = 2 * mebibyte;  // A huge page.
constexpr int64_t largest_request = int64_t{1} << 48;

}  // namespace

CachingAllocator::FreeKey CachingAllocator::key(const Blocks::value_type& entry) {
  return {entry.second.small, entry.second.bytes, entry.first};
}

std::byte* CachingAllocator::allocate(int64_t bytes) {
  if (std::byte* address = try_allocate(bytes)) return address;
  empty_cache();
  {
    const std::scoped_lock lock(mutex_);
    ++stats_.allocation_retries;
  }
  if (std::byte* address = try_allocate(bytes)) return address;
  const MemoryStats now = stats();
  fail<OutOfMemory>("out of memory: asked for {} bytes, with {} in use and {} reserved", bytes,
                    now.allocated_bytes, now.reserved_bytes);
}

std::byte* CachingAllocator::try_allocate(int64_t bytes) {
  if (bytes < 0 || bytes > largest_request) return nullptr;
  bytes = round_up(std::max<int64_t>(bytes, 1), system_.alignment);
  const bool small = bytes <= largest_small_block;

  const std::scoped_lock lock(mutex_);
  const auto fit = free_.lower_bound({small, bytes, nullptr});
  const bool found = fit != free_.end() && std::get<bool>(*fit) == small;
  const auto entry = found ? blocks_.find(std::get<std::byte*>(*fit)) : add_segment(bytes, small);
  if (entry == blocks_.end()) return nullptr;
  if (found) free_.erase(fit);

  auto& [address, block] = *entry;
  if (block.bytes > bytes) {
    const Block rest{block.bytes - bytes, block.segment, small, true};
    free_.insert(key(*blocks_.emplace_hint(std::next(entry), address + bytes, rest)));
  }
  block.bytes = bytes;
  block.free = false;
  stats_.allocated_bytes += bytes;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return address;
}

CachingAllocator::Blocks::iterator CachingAllocator::add_segment(int64_t bytes, bool small) {
  // Growing by half keeps segments few, and so the ends that no block fits.
  const int64_t least = round_up(bytes, segment_granule);
  const int64_t growth = std::min(stats_.reserved_bytes / 2, system_.largest_growth);
  int64_t size = small ? least : std::max(least, round_up(growth, segment_granule));
  std::byte* segment = system_.allocate(size);
  if (segment == nullptr && size > least) {
    size = least;
    segment = system_.allocate(size);
  }
  if (segment == nullptr) return blocks_.end();
  stats_.reserved_bytes += size;
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  ++stats_.system_allocations;
  return blocks_.emplace(segment, Block{size, segment, small, true}).first;
}

void CachingAllocator::release(std::byte* address) {
  const std::scoped_lock lock(mutex_);
  auto entry = blocks_.find(address);
  entry->second.free = true;
  stats_.allocated_bytes -= entry->second.bytes;
  absorb_next(entry);
  if (address != entry->second.segment && std::prev(entry)->second.free) {
    free_.erase(key(*--entry));
    absorb_next(entry);
  }
  free_.insert(key(*entry));
}

void CachingAllocator::absorb_next(Blocks::iterator block) {
  const auto next = std::next(block);
  if (next == blocks_.end() || !next->second.free ||
      next->second.segment != block->second.segment) {
    return;
  }
  block->second.bytes += next->second.bytes;
  free_.erase(key(*next));
  blocks_.erase(next);
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  for (auto entry = blocks_.begin(); entry != blocks_.end();) {
    const auto next = std::next(entry);
    const auto& [address, block] = *entry;
    const bool is_last = next == blocks_.end() || next->second.segment != block.segment;
    if (block.free && address == block.segment && is_last) {
      system_.release(address, block.bytes);
      stats_.reserved_bytes -= block.bytes;
      free_.erase(key(*entry));
      blocks_.erase(entry);
    } else if (block.free && system_.discard) {
      system_.discard(address, block.bytes);
    }
    entry = next;
  }
}

MemoryStats CachingAllocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

}  // namespace stretto
