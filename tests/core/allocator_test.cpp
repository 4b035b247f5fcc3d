#include <map>

#include "core/memory/caching_allocator.h"
#include "core/memory/storage.h"
#include "stretto/core/random.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

constexpr int64_t mebibyte = 1 << 20;

/// Hands out pieces of one block, side by side, up to a budget.
struct FakeSystem {
  explicit FakeSystem(int64_t budget) : left(budget) {}

  CachingAllocator::System calls() {
    return {.allocate = [this](int64_t bytes) -> std::byte* {
              if (bytes > left) return nullptr;
              left -= bytes;
              used += bytes;
              return block->mutable_data() + used - bytes;
            },
            .release = [this](std::byte*, int64_t bytes) { left += bytes; }};
  }

  std::shared_ptr<Storage> block = allocate_host(512 * mebibyte);  // Never touched.
  int64_t used = 0;
  int64_t left;
};

}  // namespace

TEST_CASE("freed blocks merge, and serve other sizes without the system") {
  FakeSystem system(64 * mebibyte);
  CachingAllocator allocator(system.calls());
  allocator.release(allocator.allocate(12 * mebibyte));
  const std::vector blocks{allocator.allocate(4 * mebibyte), allocator.allocate(4 * mebibyte),
                           allocator.allocate(4 * mebibyte)};
  for (const int i : {0, 2, 1}) allocator.release(blocks[i]);
  allocator.release(allocator.allocate(11 * mebibyte));
  CHECK(allocator.stats().system_allocations == 1);
  CHECK(allocator.stats().peak_allocated_bytes == 12 * mebibyte);
  allocator.empty_cache();
  CHECK((allocator.stats().reserved_bytes == 0 && system.left == 64 * mebibyte));
}

TEST_CASE("the cache is given back before memory is reported out") {
  FakeSystem system(16 * mebibyte);
  CachingAllocator allocator(system.calls());
  allocator.release(allocator.allocate(8 * mebibyte));
  std::byte* large = allocator.allocate(14 * mebibyte);
  CHECK_FAILS(allocator.allocate(4 * mebibyte), "out of memory", "4194304", "14680064");
  allocator.release(large);
}

TEST_CASE("live blocks are aligned and never overlap") {
  FakeSystem system(512 * mebibyte);
  CachingAllocator allocator(system.calls());
  Generator random(5);
  std::map<std::byte*, int64_t> live;
  bool is_sound = true;
  for (int i = 0; i < 5000; ++i) {
    if (live.size() > 30) {
      allocator.release(live.extract(std::next(live.begin(), random.below(30))).key());
    }
    const int64_t bytes = 1 + random.below(int64_t{1} << random.below(22));
    const auto [block, is_new] = live.emplace(allocator.allocate(bytes), bytes);
    is_sound &= is_new && (block->first - system.block->data()) % 64 == 0;
    is_sound &= std::next(block) == live.end() || block->first + bytes <= std::next(block)->first;
    is_sound &=
        block == live.begin() || std::prev(block)->first + std::prev(block)->second <= block->first;
  }
  CHECK(is_sound);
  for (const auto& [address, bytes] : live) allocator.release(address);
  allocator.empty_cache();
  CHECK((allocator.stats().allocated_bytes == 0 && allocator.stats().reserved_bytes == 0));
}

}  // namespace stretto::testing
