#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include "stretto/cuda/device.cuh"

#include "internals.h"

// Blocks run one after another. Each thread of a block is a fiber, which runs until it ends or must
// wait for others.
namespace stretto::emulator {
namespace {

using Fiber = boost::context::fiber;

constexpr unsigned warp_size = 32;
constexpr unsigned most_threads = 1024;
constexpr size_t most_shared_bytes = size_t{48} << 10U;
constexpr size_t most_parameter_bytes = 4096;
constexpr size_t stack_bytes = size_t{256} << 10U;
constexpr size_t shared_guard_bytes = 256;
constexpr auto shared_guard = std::byte{0xA5};

struct Thread {
  enum class State : uint8_t { ready, at_barrier, at_shuffle, finished };

  Fiber fiber;
  Fiber scheduler;
  State state = State::ready;
  uint3 index{};
  int barrier_line = 0;
  const void* given = nullptr;
  void* taken = nullptr;
  size_t bytes = 0;
  int source_lane = 0;

  void pause(State reason) {
    state = reason;
    scheduler = std::move(scheduler).resume();
  }
};

class Scheduler {
 public:
  void run_grid(dim3 grid, dim3 block, const std::function<void()>& body) {
    gridDim = grid;
    blockDim = block;
    body_ = &body;
    const std::span threads(threads_.data(), size_t{block.x} * block.y * block.z);
    for (const size_t i : order(size_t{grid.x} * grid.y * grid.z)) {
      blockIdx = position(i, grid);
      run_block(threads);
    }
  }

  Thread& current() { return *current_; }

  /// Each block gets it poisoned afresh, so that none can rely on what the last one left.
  void* shared(const void* key, size_t bytes) {
    const auto [entry, is_new] = shared_.try_emplace(key);
    if (is_new) {
      entry->second.assign(bytes, std::byte{0xFF});
      entry->second.resize(bytes + shared_guard_bytes, shared_guard);
    }
    return entry->second.data();
  }

 private:
  using State = Thread::State;

  static uint3 position(size_t i, dim3 size) {
    return {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
            static_cast<unsigned>(i / size.x / size.y)};
  }

  std::vector<size_t> order(size_t count) {
    std::vector<size_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (machine().order == ThreadOrder::reversed) std::ranges::reverse(numbers);
    if (machine().order == ThreadOrder::random) std::ranges::shuffle(numbers, random_);
    return numbers;
  }

  void run_block(std::span<Thread> threads) {
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i].state = State::ready;
      threads[i].index = position(i, blockDim);
    }
    do {
      const std::vector<size_t> lanes = order(warp_size);
      for (const size_t number : order(ceil_div(std::ssize(threads), warp_size))) {
        const std::span rest = threads.subspan(number * warp_size);
        run_warp(rest.first(std::min<size_t>(rest.size(), warp_size)), lanes);
      }
    } while (pass_barrier(threads));

    size_t total = 0;
    for (const auto& [key, bytes] : shared_) {
      total += bytes.size() - shared_guard_bytes;
      if (std::count(bytes.end() - shared_guard_bytes, bytes.end(), shared_guard) !=
          shared_guard_bytes)
        fault("wrote past the end of a shared array");
    }
    if (total > most_shared_bytes) fault("used more than 48 KiB of shared memory");
    shared_.clear();
  }

  void run_warp(std::span<Thread> warp, const std::vector<size_t>& lanes) {
    do {
      for (const size_t lane : lanes) {
        if (lane < warp.size() && warp[lane].state == State::ready) resume(warp[lane]);
      }
    } while (pass_shuffle(warp));
  }

  void resume(Thread& thread) {
    if (!thread.fiber) {
      thread.fiber =
          Fiber(std::allocator_arg, boost::context::protected_fixedsize_stack(stack_bytes),
                [this, &thread](Fiber&& scheduler) -> Fiber {
                  thread.scheduler = std::move(scheduler);
                  while (true) {
                    (*body_)();
                    thread.pause(State::finished);
                  }
                });
    }
    current_ = &thread;
    threadIdx = thread.index;
    thread.fiber = std::move(thread.fiber).resume();
  }

  /// These two return whether any thread was waiting.
  static bool pass_shuffle(std::span<Thread> warp) {
    const auto waiting = std::ranges::count(warp, State::at_shuffle, &Thread::state);
    if (waiting == 0) return false;
    if (waiting != warp_size) fault("shuffled with only a part of a warp");
    for (Thread& thread : warp) {
      if (thread.state != State::at_shuffle) continue;
      if (waiting == warp_size)
        std::memcpy(thread.taken, warp[thread.source_lane].given,
                    std::min(thread.bytes, warp[thread.source_lane].bytes));
      thread.state = State::ready;
    }
    return true;
  }

  static bool pass_barrier(std::span<Thread> threads) {
    if (std::ranges::count(threads, State::at_barrier, &Thread::state) == 0) return false;
    for (Thread& thread : threads) {
      if (thread.state != State::at_barrier || thread.barrier_line != threads[0].barrier_line)
        fault("has a barrier that only some threads reach");
      if (thread.state == State::at_barrier) thread.state = State::ready;
    }
    return true;
  }

  std::array<Thread, most_threads> threads_;
  Thread* current_ = nullptr;
  const std::function<void()>* body_ = nullptr;
  std::map<const void*, std::vector<std::byte>> shared_;
  std::minstd_rand random_;
};

bool is_within(dim3 size, dim3 most) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= most.x && size.y <= most.y &&
         size.z <= most.z;
}

}  // namespace

void wait_for_block(int line) {
  Thread& thread = lasting<Scheduler>().current();
  thread.barrier_line = line;
  thread.pause(Thread::State::at_barrier);
}

int own_lane() {
  return static_cast<int>(((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) %
                          warp_size);
}

void exchange_in_warp(const void* given, void* taken, size_t bytes, int source_lane) {
  Thread& thread = lasting<Scheduler>().current();
  thread.given = given;
  thread.taken = taken;
  thread.bytes = bytes;
  thread.source_lane = source_lane;
  thread.pause(Thread::State::at_shuffle);
}

void* shared_memory(const void* key, size_t bytes) {
  return lasting<Scheduler>().shared(key, bytes);
}

cudaError_t launch_grid(const std::string& name, dim3 grid, dim3 block, size_t parameter_bytes,
                        cudaStream_t stream, const std::vector<Pointer>& pointers,
                        std::function<void()> thread) {
  const auto held = lock();
  if (!is_within(grid, {INT32_MAX, 65535, 65535}) ||
      !is_within(block, {most_threads, most_threads, 64}) ||
      block.x * block.y * block.z > most_threads) {
    return violation(name + " has a grid or a block beyond the limits",
                     cudaErrorInvalidConfiguration);
  }
  if (parameter_bytes > most_parameter_bytes)
    return violation(name + " has more than 4 KiB of parameters");
  return launch(name, stream, pointers, [grid, block, body = std::move(thread)] {
    lasting<Scheduler>().run_grid(grid, block, body);
  });
}

}  // namespace stretto::emulator
