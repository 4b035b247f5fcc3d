#include "faults.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "capture.h"
#include "core/check.h"
#include "counting.h"
#include "devices.h"
#include "status.h"
#include "streams.h"

namespace stretto::cuda {
namespace {

struct Record {
  Fault* fault;
  Device device;
  std::thread::id owner;  // No thread's, once that has ended.
};

std::mutex mutex;

std::vector<Record>& records() {
  static auto* all = new std::vector<Record>;
  return *all;
}

std::string& ended_work(Device device) {
  static auto* all = new std::map<int, std::string>;
  return (*all)[device.index];
}

bool concerns_caller(const Record& record, Device device) {
  return record.device == device &&
         (record.owner == std::this_thread::get_id() || record.owner == std::thread::id());
}

/// When a thread ends, its records pass to whoever comes next.
struct Ownership {
  Ownership() = default;
  Ownership(const Ownership&) = delete;
  Ownership& operator=(const Ownership&) = delete;
  ~Ownership() {
    const std::scoped_lock lock(mutex);
    for (Record& record : records()) {
      if (record.owner == std::this_thread::get_id()) record.owner = {};
    }
  }
};

[[noreturn]] void explain(const Fault& fault, Device device) {
  if (fault.kind == Fault::cross_entropy) {
    fail(
        "cross_entropy: target {} is the label {}, outside the {} classes of the logits (in "
        "earlier work on {})",
        fault.place, fault.index, fault.limit, device);
  }
  fail("{}: index {} is outside dimension {}, of size {} (in earlier work on {})",
       fault.kind == Fault::gather    ? "indexing, gather, index_select or embedding"
       : fault.kind == Fault::scatter ? "scatter"
                                      : "scatter_add or one_hot",
       fault.index, fault.place, fault.limit, device);
}

}  // namespace

Fault* fault_record(Device device) {
  if (is_counting(device)) return nullptr;
  static thread_local const Ownership ownership;
  const std::scoped_lock lock(mutex);
  for (Record& record : records()) {
    if (!concerns_caller(record, device)) continue;
    record.owner = std::this_thread::get_id();
    return record.fault;
  }
  select(device);
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  // With unified addressing, which every 64-bit platform has, one pointer serves both sides.
  check(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped), "cudaHostAlloc");
  records().push_back({new (memory) Fault{}, device, std::this_thread::get_id()});
  return records().back().fault;
}

void report_ended_work(Device device, std::string message) {
  const std::scoped_lock lock(mutex);
  ended_work(device) = std::move(message);
}

void throw_reported_fault(Device device) {
  std::unique_lock lock(mutex);
  const std::string ended = std::exchange(ended_work(device), {});
  require(ended.empty(), "{}", ended);
  const auto found = std::ranges::find_if(records(), [&](const Record& record) {
    return concerns_caller(record, device) &&
           std::atomic_ref(record.fault->kind).load() != Fault::none;
  });
  if (found == records().end()) return;
  found->owner = std::this_thread::get_id();
  Fault* const record = found->fault;
  lock.unlock();
  // Optimizer steps that are still queued must find the record as it is.
  check(cudaStreamSynchronize(native(current_stream(device))), "cudaStreamSynchronize");
  const Fault fault = *record;
  std::atomic_ref(record->kind).store(Fault::none);
  std::atomic_ref(record->claimed).store(0);
  explain(fault, device);
}

}  // namespace stretto::cuda
