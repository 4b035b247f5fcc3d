#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <list>
#include <thread>

#include "testing/checks.h"
#include "testing/servers.h"

namespace stretto::testing {

/// Passes connections on to a server, and spoils as many as it is told to.
class FaultyProxy {
 public:
  explicit FaultyProxy(int target) : target_(target) {
    const sockaddr_in address{
        AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
    REQUIRE(bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
    REQUIRE(listen(socket_, 64) == 0);
    accepting_ = std::jthread([this] {
      std::list<std::jthread> relays;
      for (int client = 0; (client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;)
        relays.emplace_back([this, client](const std::stop_token& stop) { relay(client, stop); });
    });
  }
  FaultyProxy(const FaultyProxy&) = delete;
  FaultyProxy& operator=(const FaultyProxy&) = delete;
  ~FaultyProxy() {
    shutdown(socket_, SHUT_RDWR);
    accepting_.join();
    close(socket_);
  }

  int port = free_port();
  // Each counts down. The last two strike once a connection has carried `patience` more bytes.
  std::atomic<int> refusals = 0;  ///< With the status 503.
  std::atomic<int> cuts = 0;
  std::atomic<int> stalls = 0;
  std::atomic<int64_t> patience = 40'000;
  std::atomic<int64_t> bytes = 0;  ///< In both directions.

 private:
  static bool takes_one(std::atomic<int>& count) {
    int seen = count;
    while (seen > 0 && !count.compare_exchange_weak(seen, seen - 1)) {
    }
    return seen > 0;
  }

  void relay(int client, const std::stop_token& stop) {
    std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {connect_to(target_), POLLIN, 0}}};
    std::array<char, 8192> block{};
    int64_t carried = 0;
    for (bool is_stalled = false; ends[1].fd >= 0 && !stop.stop_requested();) {
      if (poll(ends.data(), is_stalled ? 1 : 2, 20) <= 0) continue;
      const size_t from = ends[0].revents != 0 ? 0 : 1;
      const ssize_t count = recv(ends.at(from).fd, block.data(), block.size(), 0);
      if (count <= 0) break;
      if (is_stalled) continue;
      if (std::string_view(block.data(), count).starts_with("GET ") && takes_one(refusals)) {
        constexpr std::string_view reply = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n";
        send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
        continue;
      }
      carried += count;
      if (carried > patience && takes_one(cuts)) break;
      is_stalled = carried > patience && takes_one(stalls);
      if (is_stalled) continue;
      bytes += count;
      send(ends.at(1 - from).fd, block.data(), count, MSG_NOSIGNAL);
    }
    for (const pollfd& end : ends) close(end.fd);
  }

  int target_;
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::jthread accepting_;
};

}  // namespace stretto::testing
