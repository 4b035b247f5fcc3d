#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <thread>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"
#include "threads.h"

namespace stretto::testing {
namespace {

thread_local uintptr_t own_stack_start = 0;
thread_local size_t own_stack_size = 0;
std::atomic<int> signals_handled = 0;
std::atomic<int> signals_off_stack = 0;

void note_own_stack() {
  pthread_attr_t attributes;
  pthread_getattr_np(pthread_self(), &attributes);
  void* start = nullptr;
  pthread_attr_getstack(&attributes, &start, &own_stack_size);
  pthread_attr_destroy(&attributes);
  own_stack_start = reinterpret_cast<uintptr_t>(start);
}

void check_own_stack(int /*signal*/) {
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (frame - own_stack_start >= own_stack_size) ++signals_off_stack;
  ++signals_handled;
}

}  // namespace

TEST_CASE("a host's signal handler never runs on the heap, whichever thread is multiplying") {
  const ThreadCount count(2);
  std::vector<pthread_t> team(2);
  cpu::divide_among_threads(2, 1'000'000, [&](int64_t seat, int64_t /*end*/) {
    note_own_stack();
    team.at(seat) = pthread_self();
  });
  const auto previous = std::signal(SIGURG, check_own_stack);  // Ignored by default.
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const pthread_t thread : team) pthread_kill(thread, SIGURG);
        usleep(100);
      }
    });
    const Tensor input = float_pattern({8, 512}, 0);
    const Tensor weight = float_pattern({32, 512}, 1);
    const Tensor images = float_pattern({2, 32, 9, 9}, 2);
    const Tensor filters = float_pattern({6, 16, 5, 5}, 3);
    while (signals_handled < 400 && signals_off_stack == 0) {
      linear(input, weight);
      conv2d(images, filters, {}, {.groups = 2});
    }
  }
  std::signal(SIGURG, previous);
  CHECK(signals_off_stack == 0);
}

}  // namespace stretto::testing
