#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <utility>

#include "stretto/io/object_store.h"

// A worker may be deep in a download, below a user's dataset, when its owner wants to join it.
namespace stretto::data {

/// Set by the threads that Stretto starts.
inline thread_local std::stop_token worker_stop;

inline void throw_if_cancelled() {
  if (worker_stop.stop_requested()) throw StoreError("the transfer is no longer wanted");
}

inline void sleep_unless_cancelled(double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, worker_stop, std::chrono::duration<double>(seconds),
                                         [] { return false; });
  throw_if_cancelled();
}

/// Whether `work` ended by itself. Once `stop` is requested, it gives up waiting for a transfer.
inline bool finishes_unless_stopped(const std::stop_token& stop,
                                    const std::function<void()>& work) {
  const std::stop_token before = std::exchange(worker_stop, stop);
  try {
    work();
  } catch (...) {
    worker_stop = before;
    if (!stop.stop_requested()) throw;
    return false;
  }
  worker_stop = before;
  return true;
}

}  // namespace stretto::data
