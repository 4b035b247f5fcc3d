#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace stretto {

/// A coroutine on a thread of its own, which keeps the modes that belong to a thread apart from the
/// caller's. Only one of the two runs at a time.
class Turns {
 public:
  Turns();
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;
  /// No job may be under way.
  ~Turns();

  bool is_busy() const { return job_ != nullptr; }
  void start(std::function<void()> job) { job_ = std::move(job); }
  /// Runs the job until it ends or suspends, and throws what it throws.
  void resume();
  /// For the job.
  void suspend();

 private:
  void hand_over(bool to_job);
  void wait_for_turn(bool of_job);
  void serve();

  std::function<void()> job_;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_jobs_turn_ = false;
  std::thread thread_;
};

}  // namespace stretto
