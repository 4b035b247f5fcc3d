#pragma once

#include <array>
#include <csignal>
#include <exception>

namespace stretto::recipes::commands {

/// Ends a command that a signal has stopped in good order.
struct Interrupted : std::exception {
  explicit Interrupted(int by) : signal(by) {}

  int signal;
};

/// Notes SIGTERM and SIGINT while it lives. A second SIGINT, a second or more after the first
/// signal, ends the process at once. It also makes a limit on file sizes an error to report, as a
/// full disk is.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// The first that came, or 0.
  static int received();

 private:
  static constexpr std::array signals{SIGTERM, SIGINT, SIGXFSZ};

  std::array<struct sigaction, signals.size()> previous_{};
};

}  // namespace stretto::recipes::commands
