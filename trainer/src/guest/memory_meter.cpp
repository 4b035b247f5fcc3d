#include "guest/memory_meter.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/caching_allocator.h"

namespace stretto {
namespace {

constexpr int huge_page_bits = 21;

}  // namespace

MemoryMeter::Step::Step() {
  if (meter_ == nullptr) return;
  const std::scoped_lock lock(meter_->mutex_);
  ++meter_->steps_;
  meter_->live_of_step_ = 0;
  meter_->is_in_step_ = true;
}

MemoryMeter::Step::~Step() {
  if (meter_ != nullptr) meter_->is_in_step_ = false;
}

std::shared_ptr<Storage> MemoryMeter::allocate(int64_t bytes) {
  if (const std::scoped_lock lock(mutex_); is_in_step_) {
    // The second bound matters only if a method has taken more since the allowance was set.
    require<OutOfMemory>(bytes <= step_allowance_ - live_of_step_ && bytes <= limit_ - live_,
                         "the memory budget leaves {} MiB for a step, which needs more than {} MiB",
                         std::min(step_allowance_, limit_ - live_ + live_of_step_) >> 20,
                         (live_of_step_ + bytes) >> 20);
  }
  const int64_t step = is_in_step_ ? steps_ : -1;
  std::shared_ptr<Storage> storage =
      allocate_from_cache(bytes, [meter = shared_from_this(), bytes, step](void* address) {
        meter->count(address, bytes, step, -1);
      });
  // Freed blocks stay resident, and the new one is not so until it is written.
  if (count(storage->data(), bytes, step, 1)) trim();
  return storage;
}

bool MemoryMeter::count(const void* address, int64_t bytes, int64_t step, int sign) {
  const std::scoped_lock lock(mutex_);
  live_ += sign * bytes;
  peak_ = std::max(peak_, live_);
  if (step == steps_) live_of_step_ += sign * bytes;
  const size_t before = touched_.size();
  const auto first = reinterpret_cast<uintptr_t>(address);
  for (uintptr_t page = first >> huge_page_bits; page <= (first + bytes) >> huge_page_bits; ++page)
    touched_[page] += sign;
  return touched_.size() > before && std::ssize(touched_) << huge_page_bits > limit_;
}

void MemoryMeter::trim() {
  const std::scoped_lock lock(mutex_);
  host_allocator().empty_cache();
  std::erase_if(touched_, [](const auto& page) { return page.second == 0; });
}

int64_t MemoryMeter::live_bytes() const {
  const std::scoped_lock lock(mutex_);
  return live_;
}

int64_t MemoryMeter::take_peak_bytes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(peak_, live_);
}

}  // namespace stretto
