#include "threads.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <utility>

#include "processor_limits.h"
#include "stretto/cpu/backend.h"
#include "support/check.h"
#include "support/text.h"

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

int parts_for(int64_t items, int64_t cost) {
  const double worth =
      static_cast<double>(items) * static_cast<double>(cost) / least_work_per_thread;
  const double parts =
      std::min({worth, static_cast<double>(items), static_cast<double>(thread_count())});
  return std::max(1, static_cast<int>(parts));
}

void parallel_parts(int64_t items, int parts,
                    const std::function<void(int, int64_t, int64_t)>& work) {
  if (parts == 1) {
    work(0, 0, items);
    return;
  }
  std::exception_ptr failure;
  const int limit = thread_limit;
  // Always the whole team: OpenMP ends and restarts threads when its size changes.
#pragma omp parallel for schedule(static, 1) num_threads(thread_count())
  for (int part = 0; part < parts; ++part) {
    const int own_limit = limit_threads(limit);  // A part divides its work alike on any thread.
    try {
      work(part, items * part / parts, items * (part + 1) / parts);
    } catch (...) {
#pragma omp critical(stretto_failure)
      failure = std::current_exception();
    }
    limit_threads(own_limit);
  }
  if (failure) std::rethrow_exception(failure);
}

void divide_among_threads(int64_t items, int64_t cost,
                          const std::function<void(int64_t, int64_t)>& work) {
  parallel_ranges(items, cost, work);
}

LibraryThreads::LibraryThreads() : previous_(omp_get_max_threads()) {
  omp_set_num_threads(thread_count());
}

LibraryThreads::~LibraryThreads() { omp_set_num_threads(previous_); }

}  // namespace stretto::cpu
