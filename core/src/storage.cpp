#include "stretto/core/storage.h"

#include <sys/mman.h>

#include <utility>

#include "support/caching_allocator.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>  // Its macros do nothing without the sanitizer.
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#endif

namespace stretto {
namespace {

// A cache line after each block gives AddressSanitizer something to poison, and keeps tensors whose
// sizes are powers of two from competing for the same cache sets.
constexpr int64_t gap_bytes = 64;

std::byte* map_pages(int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  ASAN_POISON_MEMORY_REGION(pages, bytes);
  return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* pages, int64_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(pages, bytes);
  munmap(pages, bytes);
}

}  // namespace

Storage::Storage(void* data, int64_t bytes, std::function<void(void*)> release, Device device,
                 Backend* backend)
    : data_(static_cast<std::byte*>(data)),
      bytes_(bytes),
      release_(std::move(release)),
      device_(device),
      backend_(backend) {}

Storage::~Storage() {
  if (release_) release_(data_);
}

void Storage::relocate(void* data, std::function<void(void*)> release) {
  if (release_) release_(data_);
  data_ = static_cast<std::byte*>(data);
  release_ = std::move(release);
}

CachingAllocator& host_allocator() {
  // Never destroyed, because tensors in static variables may outlive it.
  static auto* allocator = new CachingAllocator({.allocate = map_pages, .release = unmap_pages});
  return *allocator;
}

std::shared_ptr<Storage> allocate_host(int64_t bytes) {
  std::byte* data = host_allocator().allocate(bytes + gap_bytes);
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  return std::make_shared<Storage>(data, bytes, [bytes](void* address) {
    ASAN_POISON_MEMORY_REGION(address, bytes);
    host_allocator().release(static_cast<std::byte*>(address));
  });
}

}  // namespace stretto
