#include "stores/session.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/check.h"
#include "core/text.h"
#include "io/cancellation.h"

namespace stretto::data {
namespace {

constexpr double first_pause = 0.25;
constexpr double longest_pause = 15;
// A server that has never answered is more likely misnamed than restarting.
constexpr int64_t attempts_at_first_contact = 3;
constexpr int most_renewals = 2;
constexpr int64_t progress_that_counts = 1 << 14;

struct ReceiverIsDone {};

/// Uneven, so that many workers do not all come back at once. It draws on no seeded generator.
double pause_after(int64_t failures, const HttpReply& reply) {
  const double jitter = 0.75 + static_cast<double>(std::random_device()() % 1000) / 2000;
  const double asked = parse_number(reply.header("retry-after")).value_or(0);
  return std::min(
      longest_pause,
      std::max(asked, first_pause * std::exp2(static_cast<double>(failures - 1)) * jitter));
}

/// One object, over any number of attempts.
class Download {
 public:
  Download(const Call& call, const ObjectStore::Receiver& receive)
      : call_(call), receive_(receive) {}

  HttpRequest next_request() {
    HttpRequest request = call_.request();
    // A range of a compressed reply could not be decoded.
    request.offset = is_decoded_ ? 0 : received;
    request.start = [this, is_sftp = request.ssh.has_value(),
                     decodes = request.decodes](const HttpReply& head) {
      is_decoded_ = decodes && head.is_encoded();
      start(head, is_sftp);
    };
    request.receive = [this](std::string_view piece, int64_t /*length*/) { take(piece); };
    return request;
  }

  /// The connection may break between the last byte and the end of the reply.
  bool is_whole() const { return received > 0 && received == size_; }

  int64_t received = 0;

 private:
  void start(const HttpReply& head, bool is_sftp) {
    const bool is_rest = received > 0 && (is_sftp || head.status == 206);
    repeated_ = is_rest ? 0 : received;  // A server may ignore the range.
    const int64_t size = head.length < 0 ? -1 : head.length + (is_rest ? received : 0);
    const std::string version =
        head.headers.contains("etag") ? head.header("etag") : std::to_string(head.modified);
    require<StoreError>(
        head.status != 206 ||
            head.header("content-range").starts_with(fmt::format("bytes {}-", received)),
        "cannot {}: the server sends another part than was asked for", call_.action);
    require<StoreError>(
        received == 0 || ((size < 0 || size_ < 0 || size == size_) && version == version_),
        "cannot {}: it has changed meanwhile", call_.action);
    size_ = size;
    version_ = version;
  }

  void take(std::string_view piece) {
    const int64_t skipped = std::min(repeated_, std::ssize(piece));
    repeated_ -= skipped;
    piece.remove_prefix(skipped);
    received += std::ssize(piece);
    if (!piece.empty() && !receive_(piece, size_)) throw ReceiverIsDone();
  }

  const Call& call_;
  const ObjectStore::Receiver& receive_;
  int64_t size_ = -1;
  std::string version_;
  int64_t repeated_ = 0;
  bool is_decoded_ = false;
};

}  // namespace

Session::Session(const std::string& purpose, const StoreOptions& options)
    : purpose_(purpose), options_(options) {
  idle_.push_back(std::make_unique<HttpClient>(purpose));
}

HttpReply Session::send_once(HttpRequest request, double slowness) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.push_back(std::make_unique<HttpClient>(purpose_));
  std::unique_ptr<HttpClient> client = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  request.timeout = options_.stall_timeout * slowness;
  request.piece_bytes = options_.piece_bytes;
  request.is_abandoned = [] { return worker_stop.stop_requested(); };
  HttpReply reply = client->send(request);
  if (reply.status == 0) return reply;  // Its connections are not worth keeping.
  lock.lock();
  idle_.push_back(std::move(client));
  return reply;
}

HttpReply Session::persist(const Call& call, const std::function<HttpReply()>& attempt,
                           const int64_t& progress) {
  int64_t failures = 0;
  int renewals = 0;

  for (int64_t attempts = 1;; ++attempts) {
    const int64_t before = progress;
    HttpReply reply;
    try {
      reply = attempt();
      throw_if_cancelled();
      if (reply.status != 0 || progress > 0) has_answered_ = true;
      if (reply.succeeded() || progress > 0) has_succeeded_ = true;
      if (progress > before) renewals = 0;
      if (call.renews && renewals < most_renewals && call.renews(reply)) {
        ++renewals;
        continue;
      }
    } catch (const CredentialOutage& outage) {
      reply = {0, outage.what()};
    }
    if (!reply.is_worth_retrying() && !(call.is_transient && call.is_transient(reply)))
      return reply;
    failures = progress - before >= progress_that_counts ? 0 : failures + 1;
    const int64_t allowed = !call.may_repeat ? 1
                            : has_answered_
                                ? options_.attempts
                                : std::min(options_.attempts, attempts_at_first_contact);
    require<StoreError>(failures < allowed, "cannot {}, in {} attempt{}: {}", call.action, attempts,
                        attempts == 1 ? "" : "s", reply.failure());
    if (attempts == 1 || failures > 3)
      warn("cannot {}: {}; trying again", call.action, reply.failure());
    if (failures > 0) sleep_unless_cancelled(pause_after(failures, reply));
  }
}

HttpReply Session::send(const Call& call) {
  return persist(call, [&] { return send_once(call.request(), call.slowness); }, 0);
}

HttpReply Session::download(const Call& call, const ObjectStore::Receiver& receive) try {
  Download download(call, receive);
  const auto attempt = [&] {
    const HttpReply reply = send_once(download.next_request());
    return download.is_whole() ? HttpReply{.status = 200} : reply;
  };
  return persist(call, attempt, download.received);
} catch (const ReceiverIsDone&) {
  has_answered_ = true;
  return {.status = 200};
}

}  // namespace stretto::data
