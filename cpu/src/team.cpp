#include "team.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/memory/host_source.h"
#include "processor_limits.h"

namespace stretto::cpu::team {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_spin = 2us;
// Longer than the gaps within a step, as waking a thread takes tens of microseconds.
constexpr auto longest_wakeful_wait = 1ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// For waiting on a condition among atomic variables. Whoever changes them then calls `ring`.
class Bell {
 public:
  template <class Condition>
  void wait(const Condition& is_met) {
    const auto start = std::chrono::steady_clock::now();
    while (!is_met()) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > longest_wakeful_wait) return sleep(is_met);
      waited < longest_spin ? relax() : std::this_thread::yield();
    }
  }

  void ring() {
    if (sleepers_ == 0) return;
    std::unique_lock lock(mutex_);  // One that is falling asleep has done so after this.
    lock.unlock();
    rung_.notify_all();
  }

 private:
  template <class Condition>
  void sleep(const Condition& is_met) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    rung_.wait(lock, is_met);
    --sleepers_;
  }

  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable rung_;
};

class Team;

thread_local Place own_place;
thread_local Team* team_to_wait_for = nullptr;

class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    for (const auto& worker : workers_) worker->set(Status::dismissed);
    for (const auto& worker : workers_) worker->thread.join();
  }

  void run(int size, Seating seating, const std::function<void(int)>& work) {
    hire(size - 1);
    job_ = {&work, size, seating};
    for (int seat = 1; seat < size; ++seat) workers_[seat - 1]->set(Status::offered);
    sit(0);
    for (int seat = 1; seating == Seating::loose && seat < size; ++seat) {
      if (workers_[seat - 1]->claim(Status::idle)) sit(seat);
    }
    for (int seat = 1; seat < size; ++seat) {
      Worker& worker = *workers_[seat - 1];
      worker.bell.wait([&] { return worker.status == Status::idle; });
    }
  }

  void barrier() {
    const uint64_t round = barriers_passed_;
    if (++arrived_ < job_.size)
      return barrier_bell_.wait([&] { return barriers_passed_ != round; });
    arrived_ = 0;
    ++barriers_passed_;
    barrier_bell_.ring();
  }

 private:
  enum class Status : uint8_t { idle, offered, busy, dismissed };

  struct alignas(128) Worker {
    void set(Status next) {
      status = next;
      bell.ring();
    }

    /// Takes the offer, unless the other side has.
    bool claim(Status next) {
      Status expected = Status::offered;
      return status.compare_exchange_strong(expected, next);
    }

    std::atomic<Status> status = Status::idle;
    Bell bell;
    std::thread thread;
  };

  struct Job {
    const std::function<void(int)>* work = nullptr;
    int size = 0;
    Seating seating{};
  };

  void hire(int count) try {
    workers_.reserve(count);
    while (std::ssize(workers_) < count) {
      auto worker = std::make_unique<Worker>();
      worker->thread =
          std::thread(&Team::serve, this, std::ref(*worker), static_cast<int>(workers_.size()) + 1);
      workers_.push_back(std::move(worker));
    }
  } catch (const std::system_error& error) {
    fail("cannot start {} threads: {}", count, error.what());
  }

  void serve(Worker& worker, int seat) {
    use_all_openmp_places();
    while (worker.status != Status::dismissed) {
      worker.bell.wait([&] { return worker.status != Status::idle; });
      if (!worker.claim(Status::busy)) continue;
      sit(seat);
      worker.set(Status::idle);
    }
  }

  void sit(int seat) {
    own_place = {seat, job_.size};
    team_to_wait_for = job_.seating == Seating::all_at_once ? this : nullptr;
    (*job_.work)(seat);
    own_place = {};
    team_to_wait_for = nullptr;
  }

  std::vector<std::unique_ptr<Worker>> workers_;
  Job job_;
  std::atomic<int> arrived_ = 0;
  std::atomic<uint64_t> barriers_passed_ = 0;
  Bell barrier_bell_;
};

// A plain pointer, as the destructors of other variables may still divide work.
thread_local Team* own_team = nullptr;

struct TeamOwner {
  TeamOwner() = default;
  TeamOwner(const TeamOwner&) = delete;
  TeamOwner& operator=(const TeamOwner&) = delete;
  ~TeamOwner() { delete std::exchange(own_team, nullptr); }
};

}  // namespace

void run(int size, Seating seating, const std::function<void(int)>& work) {
  if (own_team == nullptr) {
    // A forked child has none of the workers, and starts its own.
    [[maybe_unused]] static const int forks =
        pthread_atfork(nullptr, nullptr, [] { own_team = nullptr; });
    static thread_local const TeamOwner owner;
    own_team = new Team;
  }
  // Which seats the caller takes is a matter of timing, on which nothing else may depend.
  const HostSourceScope plain(nullptr);
  own_team->run(size, seating, work);
}

Place place() { return own_place; }

void barrier() {
  if (team_to_wait_for != nullptr) team_to_wait_for->barrier();
}

}  // namespace stretto::cpu::team
