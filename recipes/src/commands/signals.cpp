#include "commands/signals.h"

#include <unistd.h>

#include <atomic>
#include <ctime>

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

}  // namespace

SignalWatch::SignalWatch() {
  first_signal = 0;
  for (size_t i = 0; i < signals.size(); ++i) {
    struct sigaction action{};
    action.sa_handler = signals.at(i) == SIGXFSZ ? SIG_IGN : note_signal;
    action.sa_flags = SA_RESTART;
    sigaction(signals.at(i), &action, &previous_.at(i));
  }
}

SignalWatch::~SignalWatch() {
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals.at(i), &previous_.at(i), nullptr);
}

int SignalWatch::received() { return first_signal; }

}  // namespace stretto::recipes::commands
