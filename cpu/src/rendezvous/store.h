#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "rendezvous/socket.h"

// The ranks find each other through a store of keys. torchrun serves one at MASTER_PORT, so this is
// a part of its protocol, that of PyTorch's TCPStore since 2.2.
namespace stretto::cpu::rendezvous {

/// A request is one of these bytes, and then numbers and texts. A text follows its length.
enum class Query : uint8_t { validate = 0, set = 1, get = 3, add = 4, check = 5 };

inline constexpr uint32_t store_magic = 0x3C85F7CE;
inline constexpr uint64_t longest_text = 1 << 22;

// Stretto's own server copies a client's farewell to `lost_key` if that is the first to hang up.
inline constexpr std::string_view farewell_suffix = "/farewell";
inline constexpr std::string_view lost_suffix = "/lost";

template <class Number>
std::string encoded(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(number)>>(number);
  return {bytes.begin(), bytes.end()};
}

inline std::string encoded_text(const std::string& text) {
  return encoded(uint64_t{text.size()}) + text;
}

/// Once the server is lost, every call does nothing, and gives nothing.
class StoreClient {
 public:
  explicit StoreClient(Socket socket);

  bool is_lost() const { return is_lost_; }
  const Socket& socket() const { return socket_; }

  void set(const std::string& key, const std::string& value);
  std::optional<std::string> find(const std::string& key);
  /// Returns the sum.
  int64_t add(const std::string& key, int64_t amount);

  std::string prefix;  ///< Of every key.

 private:
  void send(Query query, const std::string& rest);
  std::string receive(size_t bytes);
  template <class Number>
  Number receive();

  Socket socket_;
  bool is_lost_ = false;
};

}  // namespace stretto::cpu::rendezvous
