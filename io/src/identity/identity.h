#pragma once

#include <ctime>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

namespace stretto::data {

/// With neither a key nor a bearer token, requests are anonymous.
struct Credentials {
  std::string key_id{};
  std::string secret{};
  std::string session_token{};
  std::string bearer_token{};
  std::string origin{};                 ///< For messages.
  std::optional<std::time_t> expiry{};  ///< Without one, they are looked up for each request.

  bool is_anonymous() const { return key_id.empty() && bearer_token.empty(); }
  friend bool operator==(const Credentials&, const Credentials&) = default;
};

/// Its argument says that a store has just refused a request.
using CredentialSource = std::function<Credentials(bool was_refused)>;

/// Keeps temporary credentials, and renews them before they expire. Any thread may use it.
class Identity {
 public:
  explicit Identity(CredentialSource source) : source_(std::move(source)) {}

  Credentials current();
  /// After a store has refused those. Returns whether there are others to try.
  bool renew(const Credentials& refused);

 private:
  void fetch(bool was_refused);

  CredentialSource source_;
  std::mutex mutex_;
  Credentials kept_;
  std::time_t renewal_ = 0;
};

}  // namespace stretto::data
