#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "io/http.h"
#include "stretto/io/object_store.h"

namespace stretto::data {

/// The service that gives credentials cannot be reached. That counts as one failed attempt.
class CredentialOutage : public StoreError {
 public:
  using StoreError::StoreError;
};

struct Call {
  std::string action{};  ///< Such as "read s3://bucket/key".
  /// For each attempt, since a signature goes stale.
  std::function<HttpRequest()> request{};
  /// For a service that has failures of its own that are worth another attempt.
  std::function<bool(const HttpReply&)> is_transient{};
  /// Gets a refusal, and returns whether there are now other credentials to try.
  std::function<bool(const HttpReply&)> renews{};
  bool may_repeat = true;
  double slowness = 1;  ///< Multiplies the timeout.
};

/// As ObjectStore::modified gives it.
inline std::optional<int64_t> modified_in(const HttpReply& reply) {
  constexpr int64_t second = 1'000'000'000;
  if (!reply.succeeded() || reply.modified < 0 || reply.modified > INT64_MAX / second)
    return std::nullopt;
  return reply.modified * second;
}

/// The requests to one server, from any threads, with their retries.
class Session {
 public:
  Session(const std::string& purpose, const StoreOptions& options);

  /// Returns the first reply that is a success or a refusal, or else throws a StoreError.
  HttpReply send(const Call& call);
  /// The same, and each attempt goes on from the last one's end.
  HttpReply download(const Call& call, const ObjectStore::Receiver& receive);

  const StoreOptions& options() const { return options_; }
  bool has_succeeded() const { return has_succeeded_; }

 private:
  HttpReply send_once(HttpRequest request, double slowness = 1);
  /// `progress` is in bytes.
  HttpReply persist(const Call& call, const std::function<HttpReply()>& attempt,
                    const int64_t& progress);

  std::string purpose_;
  StoreOptions options_;
  std::atomic<bool> has_answered_ = false;
  std::atomic<bool> has_succeeded_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

}  // namespace stretto::data
