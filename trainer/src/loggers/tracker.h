#pragma once

#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "io/http.h"
#include "loggers/point_queue.h"
#include "stretto/core/error.h"
#include "stretto/trainer/remote_loggers.h"

namespace stretto {

class TrackerFailure : public Error {
 public:
  TrackerFailure(const std::string& reason, int64_t http_status)
      : Error(reason), status(http_status) {}

  bool refuses_the_key() const { return status == 401 || status == 403; }

  int64_t status;
};

/// One service's protocol. After construction only the sending thread uses it. A call that fails is
/// made again, so each should do no harm if the server had acted on it after all.
class Tracker {
 public:
  using Json = nlohmann::json;

  Tracker(std::string service, const std::string& url);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  virtual ~Tracker() = default;

  /// Finds the remote run with this identity, or creates it.
  virtual void open(const std::string& run_id, const std::string& run_name) = 0;
  /// Whether the remote run had this already, from before it was resumed.
  virtual bool has(const MetricPoint& /*point*/) const { return false; }
  virtual void send_parameters(const std::map<std::string, std::string>& values) = 0;
  virtual void send_metrics(const std::vector<MetricPoint>& points) = 0;
  virtual void show_life() {}
  virtual void finish(FitStatus status) = 0;
  /// Whether a step's values must all be sent together.
  virtual bool needs_whole_steps() const { return false; }

  const std::string& service() const { return service_; }
  /// `text` with any key blotted out, since a server's error may repeat it.
  std::string without_keys(std::string text) const;
  /// `is_abandoned` ends a request early; `on_reply` is called after each that succeeds.
  void supervise(std::function<bool()> is_abandoned, std::function<void()> on_reply);

 protected:
  /// Returns `value`, which is kept out of messages from now on. `variable` is where it is set.
  std::string secret(const char* variable, const std::string& value, bool is_required);
  /// The option, else `configured`, which `variable` sets. Only that may hold a password.
  static std::string address(const std::string& option, const char* variable,
                             const std::string& configured);
  static std::string either(const std::string& option, const std::string& otherwise) {
    return option.empty() ? otherwise : option;
  }
  static std::string dump(const Json& value);
  /// A string, as JSON has no number for NaN and the infinities.
  static Json number(double value);
  static Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
  static int64_t milliseconds(double seconds) { return static_cast<int64_t>(seconds * 1000); }

  /// Whether the key is in the bodies too, and not only in the credentials.
  virtual bool is_key_in_requests() const { return false; }
  data::HttpRequest& credentials() { return request_; }
  /// Posts `body`, or gets if it is null. Throws a TrackerFailure. A reply that is not JSON is
  /// null.
  Json call(const std::string& path, const Json& body = nullptr);

 private:
  void hide(const std::string& secret);
  /// Follows redirects with the same method and body. Credentials stay with the server that they
  /// were given for.
  data::HttpReply send(data::HttpRequest& request);

  std::string service_;
  std::string url_;
  std::string query_;  // Of the address, which goes with every request.
  std::vector<std::string> secrets_;
  data::HttpClient client_;
  data::HttpRequest request_;
  std::function<void()> on_reply_;
};

/// `name` is the logger's, in checkpoints.
LoggerDestinationPtr remote_logger(std::string name, std::unique_ptr<Tracker> tracker,
                                   const DeliveryOptions& options);

/// Stands in for a service whose client has been told that nothing may leave the machine. `reason`
/// is such as "WANDB_MODE is offline".
LoggerDestinationPtr turned_off_logger(const std::string& service, const std::string& reason);

std::vector<Option> with_delivery(std::vector<Option> options, DeliveryOptions& delivery);

}  // namespace stretto
