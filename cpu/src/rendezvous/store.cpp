#include "rendezvous/store.h"

#include <cstring>

namespace stretto::cpu::rendezvous {

StoreClient::StoreClient(Socket socket) : socket_(std::move(socket)) {
  send(Query::validate, encoded(store_magic));
}

void StoreClient::send(Query query, const std::string& rest) {
  is_lost_ = is_lost_ || !socket_.send(encoded(query) + rest);
}

std::string StoreClient::receive(size_t bytes) {
  std::string all;
  is_lost_ = is_lost_ || bytes > longest_text;
  while (!is_lost_ && all.size() < bytes) {
    const std::string piece = socket_.receive(bytes - all.size());
    is_lost_ = piece.empty();
    all += piece;
  }
  return all;
}

template <class Number>
Number StoreClient::receive() {
  const std::string bytes = receive(sizeof(Number));
  Number number{};
  if (!is_lost_) std::memcpy(&number, bytes.data(), sizeof(number));
  return number;
}

void StoreClient::set(const std::string& key, const std::string& value) {
  send(Query::set, encoded_text(prefix + key) + encoded_text(value));
}

std::optional<std::string> StoreClient::find(const std::string& key) {
  send(Query::check, encoded(uint64_t{1}) + encoded_text(prefix + key));
  if (receive<uint8_t>() != 0) return std::nullopt;
  send(Query::get, encoded_text(prefix + key));
  std::string value = receive(receive<uint64_t>());
  if (is_lost_) return std::nullopt;
  return value;
}

int64_t StoreClient::add(const std::string& key, int64_t amount) {
  send(Query::add, encoded_text(prefix + key) + encoded(amount));
  return receive<int64_t>();
}

}  // namespace stretto::cpu::rendezvous
