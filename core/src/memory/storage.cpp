#include "core/memory/storage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "core/memory/caching_allocator.h"
#include "core/memory/host_source.h"
#include "core/rounding.h"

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

void discard_pages(std::byte* begin, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<intptr_t>(begin);
  const int64_t skipped = round_up(address, page) - address;
  if (bytes - skipped >= page)
    madvise(begin + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

/// Few storages are ever held, so the others are spared a count of their own.
struct SharedRelease {
  std::shared_ptr<void> memory;
  void operator()(void* /*data*/) { memory.reset(); }
};

std::mutex holding_mutex;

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
  is_read_only_ = is_borrowed_ = was_lent_ = false;
}

std::shared_ptr<void> Storage::hold() {
  const std::scoped_lock lock(holding_mutex);
  if (release_.target<SharedRelease>() == nullptr) {
    release_ = SharedRelease{{data_, release_ ? release_ : [](void* /*data*/) {}}};
  }
  return release_.target<SharedRelease>()->memory;
}

bool Storage::has_outside_users() const {
  const std::scoped_lock lock(holding_mutex);
  const auto* shared = release_.target<SharedRelease>();
  return is_borrowed_ || (shared != nullptr && shared->memory.use_count() > 1);
}

CachingAllocator& host_allocator() {
  // Never destroyed, because tensors in static variables may outlive it.
  static auto* allocator = new CachingAllocator(
      {.allocate = map_pages, .release = unmap_pages, .discard = discard_pages});
  return *allocator;
}

std::shared_ptr<Storage> allocate_from_cache(int64_t bytes, std::function<void(void*)> on_release) {
  std::byte* data = host_allocator().allocate(bytes + gap_bytes);
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  const auto release = [bytes](void* address) {
    ASAN_POISON_MEMORY_REGION(address, bytes);
    host_allocator().release(static_cast<std::byte*>(address));
  };
  if (!on_release) return std::make_shared<Storage>(data, bytes, release);
  return std::make_shared<Storage>(data, bytes,
                                   [release, first = std::move(on_release)](void* address) {
                                     first(address);
                                     release(address);
                                   });
}

std::shared_ptr<Storage> allocate_host(int64_t bytes) {
  return HostSource::active != nullptr ? HostSource::active->allocate(bytes)
                                       : allocate_from_cache(bytes);
}

}  // namespace stretto
