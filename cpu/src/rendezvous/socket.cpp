#include "rendezvous/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <functional>

#include "core/check.h"

namespace stretto::cpu::rendezvous {
namespace {

void set_flag(const Socket& socket, int level, int option, int value) {
  setsockopt(socket.number(), level, option, &value, sizeof(value));
}

/// The socket for the first of the addresses with which `use` succeeds.
std::optional<Socket> first_usable(const char* host, const std::string& port, std::string& failure,
                                   const std::function<bool(const Socket&, const addrinfo&)>& use) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host, port.c_str(), &hints, &found); status != 0) {
    failure = gai_strerror(status);
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> all(found, freeaddrinfo);
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    Socket socket(::socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket.number() >= 0 && use(socket, *one)) return socket;
    failure = std::strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
  }
  return std::nullopt;
}

Socket::End end_of(int number, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  ask(number, reinterpret_cast<sockaddr*>(&address), &size);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
              port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

}  // namespace

std::optional<Socket> Socket::connect(const std::string& host, const std::string& port,
                                      double seconds, std::string& failure) {
  return first_usable(host.c_str(), port, failure, [&](const Socket& socket, const addrinfo& to) {
    socket.set_timeout(seconds);
    set_flag(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    return ::connect(socket.number(), to.ai_addr, to.ai_addrlen) == 0;
  });
}

Socket Socket::listen(const std::string& port, bool is_for_this_host_alone) {
  const auto use = [](const Socket& socket, const addrinfo& at) {
    set_flag(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_flag(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return bind(socket.number(), at.ai_addr, at.ai_addrlen) == 0 &&
           ::listen(socket.number(), SOMAXCONN) == 0;
  };
  std::string failure;
  std::optional<Socket> socket =
      first_usable(is_for_this_host_alone ? "127.0.0.1" : "::", port, failure, use);
  if (!socket && !is_for_this_host_alone) socket = first_usable("0.0.0.0", port, failure, use);
  if (!socket)
    fail<UsageError>("cannot listen for the ranks on port {}: {}; set MASTER_PORT", port, failure);
  return *std::move(socket);
}

Socket::~Socket() {
  if (number_ >= 0) close(number_);
}

void Socket::set_timeout(double seconds) const {
  const auto microseconds = static_cast<int64_t>(std::ceil(std::clamp(seconds, 1e-3, 1e6) * 1e6));
  const timeval time{microseconds / 1'000'000, microseconds % 1'000'000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(number_, SOL_SOCKET, option, &time, sizeof(time));
}

bool Socket::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(number_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::string Socket::receive(size_t most) const {
  std::string bytes(most, '\0');
  ssize_t count = 0;
  do {
    count = recv(number_, bytes.data(), most, 0);
  } while (count < 0 && errno == EINTR);
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

Socket::End Socket::own_end() const { return end_of(number_, getsockname); }
Socket::End Socket::other_end() const { return end_of(number_, getpeername); }

}  // namespace stretto::cpu::rendezvous
