#include "commands/signals.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <mutex>

namespace stretto::recipes::commands {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_milliseconds = 0;

// Launchers often send one signal twice, to the process and to its group, so only a later one is
// impatience.
void note_signal(int signal) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (first_signal == 0) {
    first_signal_milliseconds = milliseconds;
    first_signal = signal;
  } else if (signal == SIGINT && milliseconds - first_signal_milliseconds >= 1000) {
    _exit(128 + signal);
  }
}

/// Returns the handler that it replaces.
sighandler_t handle_with(sighandler_t handler, int signal) {
  struct sigaction action{};
  struct sigaction before{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, &before);
  return before.sa_handler;
}

}  // namespace

SignalWatch::SignalWatch() {
  first_signal = 0;
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals.at(i), nullptr, &previous_.at(i));
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle_with(SIG_IGN, signal);
}

void SignalWatch::start() {
  for (const int signal : {SIGTERM, SIGINT}) handle_with(note_signal, signal);
  if (handle_with(note_signal, SIGHUP) == SIG_IGN) handle_with(SIG_IGN, SIGHUP);  // As nohup asks.
  // A handler cannot safely request a stop itself.
  timer_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    for (int ticks = 0; ticks < 4 && !stop.stop_requested(); ticks += first_signal != 0 ? 1 : 0)
      never.wait_for(lock, stop, std::chrono::milliseconds(250), [] { return false; });
    impatience_.request_stop();
  });
}

SignalWatch::~SignalWatch() {
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals.at(i), &previous_.at(i), nullptr);
}

int SignalWatch::received() { return first_signal; }

}  // namespace stretto::recipes::commands
