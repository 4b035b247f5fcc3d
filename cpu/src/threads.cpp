#include "threads.h"

#include <hwy/cache_control.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "processor_limits.h"
#include "team.h"

namespace stretto::cpu {
namespace {

constexpr int most_threads = 4096;
constexpr double least_work_per_thread =
    16384;  // Less than this costs more to hand out than to do.

thread_local int thread_limit = 0;

std::atomic<bool> is_count_chosen = false;

int default_thread_count() {
  for (const char* variable : {"STRETTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(variable);
    if (text == nullptr || *text == '\0') continue;
    const double count = parse_number(split(text, ',').front()).value_or(0);
    require<UsageError>(count >= 1 && count <= most_threads && count == std::floor(count),
                        "{} must be a whole number from 1 to {}, not {}", variable, most_threads,
                        in_quotes(text));
    is_count_chosen = true;
    return static_cast<int>(count);
  }
  return usable_processors();
}

std::atomic<int>& current_thread_count() {
  static std::atomic<int> count = default_thread_count();
  return count;
}

void run_seated(int64_t items, int parts, team::Seating seating,
                const std::function<void(int, int64_t, int64_t)>& work) {
  if (parts == 1) {
    work(0, 0, items);
    hwy::FlushStream();
    return;
  }
  std::exception_ptr failure;
  std::once_flag first_failure;
  const int limit = thread_limit;
  const int seats = is_in_parallel() ? 1 : std::min(parts, thread_count());
  const auto run_parts = [&](int seat) {
    const int own_limit = limit_threads(limit);  // A part divides its work alike on any thread.
    for (int part = seat; part < parts; part += seats) {
      try {
        work(part, items * part / parts, items * (part + 1) / parts);
      } catch (...) {
        std::call_once(first_failure, [&] { failure = std::current_exception(); });
      }
    }
    hwy::FlushStream();  // Other threads must see the stores that went past the cache.
    limit_threads(own_limit);
  };
  seats > 1 ? team::run(seats, seating, std::cref(run_parts)) : run_parts(0);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

int thread_count() {
  const int count = current_thread_count();
  return thread_limit > 0 ? std::min(count, thread_limit) : count;
}

int limit_threads(int count) { return std::exchange(thread_limit, count); }

void set_thread_count(int count) {
  require<UsageError>(count >= 1 && count <= most_threads,
                      "the thread count must be from 1 to {}, not {}", most_threads, count);
  current_thread_count() = count;
  is_count_chosen = true;
}

void lower_default_thread_count(int count) {
  std::atomic<int>& present = current_thread_count();
  if (!is_count_chosen) present = std::clamp(count, 1, present.load());
}

bool is_in_parallel() { return team::place().size > 0 || omp_in_parallel() != 0; }

int parts_for(int64_t items, int64_t cost) {
  const double worth =
      static_cast<double>(items) * static_cast<double>(cost) / least_work_per_thread;
  const double parts =
      std::min({worth, static_cast<double>(items), static_cast<double>(thread_count())});
  return std::max(1, static_cast<int>(parts));
}

void parallel_parts(int64_t items, int parts,
                    const std::function<void(int, int64_t, int64_t)>& work) {
  run_seated(items, parts, team::Seating::loose, work);
}

void divide_among_threads(int64_t items, int64_t cost,
                          const std::function<void(int64_t, int64_t)>& work) {
  // A user's ranges each get a thread, as they may keep something for each or wait for each other.
  run_seated(items, parts_for(items, cost), team::Seating::all_at_once,
             [&](int /*part*/, int64_t begin, int64_t end) { work(begin, end); });
}

}  // namespace stretto::cpu
