#include "guest/turns.h"

#include <utility>

namespace stretto {

Turns::Turns() : thread_(&Turns::serve, this) {}

Turns::~Turns() {
  job_ = nullptr;
  hand_over(true);
  thread_.join();
}

void Turns::hand_over(bool to_job) {
  const std::scoped_lock lock(mutex_);
  is_jobs_turn_ = to_job;
  changed_.notify_one();
}

void Turns::wait_for_turn(bool of_job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_jobs_turn_ == of_job; });
}

void Turns::serve() {
  for (wait_for_turn(true); is_busy(); suspend()) {
    try {
      job_();
    } catch (...) {
      failure_ = std::current_exception();
    }
    job_ = nullptr;
  }
}

void Turns::resume() {
  hand_over(true);
  wait_for_turn(false);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Turns::suspend() {
  hand_over(false);
  wait_for_turn(true);
}

}  // namespace stretto
