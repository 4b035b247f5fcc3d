#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/memory/host_source.h"

namespace stretto {

/// Counts the host memory that a guest's thread takes, and keeps what is resident near that count.
class MemoryMeter : public HostSource, public std::enable_shared_from_this<MemoryMeter> {
 public:
  /// The calling thread's, or null.
  static MemoryMeter* current() { return dynamic_cast<MemoryMeter*>(active); }

  /// Work that can be tried again in smaller pieces. Within it, an allocation that would take the
  /// step past its allowance is an OutOfMemory. That depends on nothing but the step's own
  /// allocations, so a resumed run cuts its batches as the unbroken one does.
  class Step {
   public:
    Step();
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    MemoryMeter* meter_ = current();
  };

  explicit MemoryMeter(int64_t limit) : limit_(limit) {}

  std::shared_ptr<Storage> allocate(int64_t bytes) override;

  int64_t limit() const { return limit_; }
  int64_t live_bytes() const;
  /// Since the last call.
  int64_t take_peak_bytes();
  void set_step_allowance(int64_t bytes) { step_allowance_ = bytes; }
  /// Returns the pages that hold nothing to the system.
  void trim();

 private:
  /// Returns whether the resident memory is then past the limit.
  bool count(const void* address, int64_t bytes, int64_t step, int sign);

  int64_t limit_;
  int64_t step_allowance_ = INT64_MAX;
  mutable std::mutex mutex_;  // Any thread may drop a tensor.
  int64_t live_ = 0;
  int64_t peak_ = 0;
  int64_t steps_ = 0;
  bool is_in_step_ = false;
  int64_t live_of_step_ = 0;
  std::map<uintptr_t, int64_t> touched_;  // The huge pages, with the number of blocks in each.
};

}  // namespace stretto
