#pragma once

#include <array>
#include <csignal>
#include <exception>
#include <stop_token>
#include <thread>

namespace stretto::recipes::commands {

/// Ends a command that a signal has stopped in good order.
struct Interrupted : std::exception {
  explicit Interrupted(int by) : signal(by) {}

  int signal;
};

/// While it lives, a limit on file sizes is an error to report, as a full disk is, and a reader of
/// the messages that has gone does not end the run.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// From now on it notes SIGTERM, SIGINT and SIGHUP. A second SIGINT, a second or more after the
  /// first signal, ends the process at once.
  void start();

  /// The first that came, or 0.
  static int received();
  /// Stops a second after that, for a run that has not come to the end of its batch.
  std::stop_token impatience() const { return impatience_.get_token(); }

 private:
  static constexpr std::array signals{SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ};

  std::array<struct sigaction, signals.size()> previous_{};
  std::stop_source impatience_;
  std::jthread timer_;
};

}  // namespace stretto::recipes::commands
