#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <utility>

namespace stretto::cpu::rendezvous {

/// A TCP socket.
class Socket {
 public:
  /// Nothing if it cannot be had within `seconds`; `failure` then says why.
  static std::optional<Socket> connect(const std::string& host, const std::string& port,
                                       double seconds, std::string& failure);
  static Socket listen(const std::string& port, bool is_for_this_host_alone);

  explicit Socket(int number) : number_(number) {}
  Socket(Socket&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Socket();

  int number() const { return number_; }
  /// Of each later `send` and `receive`.
  void set_timeout(double seconds) const;
  bool send(std::string_view bytes) const;
  /// At least one byte; or none, if the connection has ended or the time is up.
  std::string receive(size_t most) const;

  struct End {
    std::string address;
    std::string port;

    bool is_loopback() const { return address.starts_with("127.") || address == "::1"; }
  };
  End own_end() const;
  End other_end() const;

 private:
  int number_;
};

/// Threads that start within it get no signals. A write to a rank that has died would raise one.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace stretto::cpu::rendezvous
