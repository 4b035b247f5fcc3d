#pragma once

#include <exception>
#include <functional>
#include <stop_token>
#include <utility>

#include "trainer/run.h"

namespace stretto {

/// Unwinds the loop, on all ranks at once, to the place where it saves and returns.
struct Paused : std::exception {};

/// Watches the fit's stop token and `should_pause`. Every rank must make each call.
class Pausing {
 public:
  explicit Pausing(const Run& run) : run_(run) {}

  const std::stop_token& stop_token() const { return stop_; }
  void set_stop_token(std::stop_token stop) { stop_ = std::move(stop); }

  /// Throws Paused if any rank has been asked to pause.
  void check() const;
  /// Runs `fetch`, which may wait long for data. A stop on any rank ends the wait with Paused.
  void run_interruptibly(const std::function<void()>& fetch) const;

 private:
  const Run& run_;
  std::stop_token stop_;
};

}  // namespace stretto
