#include "cpu/store_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <list>
#include <map>
#include <vector>

#include "rendezvous/store.h"

namespace stretto::cpu {
namespace rendezvous {
namespace {

/// Reads the fields of a request, of which the end may not have come yet.
class RequestReader {
 public:
  explicit RequestReader(std::string_view bytes) : rest(bytes) {}

  template <class Number>
  Number number() {
    Number value{};
    const std::string bytes = take(sizeof(value));
    if (is_whole) std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }
  std::string text() { return take(number<uint64_t>()); }

  std::string_view rest;
  bool is_whole = true;

 private:
  std::string take(size_t count) {
    is_whole = is_whole && count <= rest.size();
    return is_whole ? std::string(std::exchange(rest, rest.substr(count)).substr(0, count)) : "";
  }
};

class Keys {
 public:
  struct Client {
    Socket socket;
    std::string received{};
    bool is_known = false;  // It has sent the magic number.
    std::pair<std::string, std::string> farewell{};
  };

  /// Reads what has come, and returns whether to keep the client.
  bool serve(Client& client) {
    const std::string piece = client.socket.receive(1 << 16);
    client.received += piece;
    bool is_sound = !piece.empty() && client.received.size() <= 2 * longest_text;
    while (is_sound && !client.received.empty()) {
      RequestReader request(client.received);
      is_sound = answer(client, request);
      if (!request.is_whole) break;
      client.received = std::string(request.rest);
    }
    if (!is_sound && !client.farewell.first.empty()) values_.insert(client.farewell);
    return is_sound;
  }

 private:
  bool answer(Client& client, RequestReader& request) {
    const auto query = request.number<Query>();
    if (query == Query::validate) {
      client.is_known = request.number<uint32_t>() == store_magic;
      return client.is_known || !request.is_whole;
    }
    if (!client.is_known || bytes_ > most_bytes) return false;
    if (query == Query::check) request.number<uint64_t>();  // Our clients ask for one key.
    const std::string key = request.text();
    const std::string value = query == Query::set ? request.text() : "";
    const int64_t amount = query == Query::add ? request.number<int64_t>() : 0;
    if (!request.is_whole) return true;
    const auto found = values_.find(key);
    if (query == Query::set || (query == Query::add && !counts_.contains(key)))
      bytes_ += 64 + key.size() + value.size();
    switch (query) {
      case Query::set:
        values_[key] = value;
        if (key.ends_with(farewell_suffix))
          client.farewell = {key.substr(0, key.rfind('/')).append(lost_suffix), value};
        return true;
      case Query::get:
        return found != values_.end() && client.socket.send(encoded_text(found->second));
      case Query::add:
        return client.socket.send(encoded(counts_[key] += static_cast<uint64_t>(amount)));
      case Query::check:
        return client.socket.send(encoded<uint8_t>(found != values_.end() ? 0 : 1));
      default: return false;
    }
  }

  static constexpr size_t most_bytes = size_t{1} << 30;

  std::map<std::string, std::string> values_;
  std::map<std::string, uint64_t> counts_;
  size_t bytes_ = 0;
};

void serve_keys(const std::stop_token& stop, const Socket& listener) {
  const std::stop_callback wake(stop, [&] { shutdown(listener.number(), SHUT_RDWR); });
  Keys keys;
  std::list<Keys::Client> clients;
  while (!stop.stop_requested()) {
    std::vector<pollfd> polled{{listener.number(), POLLIN, 0}};
    for (const Keys::Client& client : clients)
      polled.push_back({client.socket.number(), POLLIN, 0});
    if (poll(polled.data(), polled.size(), -1) <= 0) continue;
    auto next = polled.begin();
    clients.remove_if(
        [&](Keys::Client& client) { return (++next)->revents != 0 && !keys.serve(client); });
    if (polled[0].revents == 0) continue;
    Socket accepted(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC));
    accepted.set_timeout(1);
    if (accepted.number() >= 0) clients.push_back({std::move(accepted)});
  }
}

}  // namespace
}  // namespace rendezvous

StoreServer::StoreServer(const std::string& port, bool is_for_this_host_alone) {
  rendezvous::Socket listener = rendezvous::Socket::listen(port, is_for_this_host_alone);
  port_ = listener.own_end().port;
  const rendezvous::SignalsBlocked quiet;
  thread_ = std::jthread(rendezvous::serve_keys, std::move(listener));
}

}  // namespace stretto::cpu
