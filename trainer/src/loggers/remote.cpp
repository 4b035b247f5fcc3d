#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "core/check.h"
#include "core/stopwatch.h"
#include "io/uri.h"
#include "loggers/common_options.h"
#include "loggers/logged_points.h"
#include "loggers/tracker.h"

namespace stretto {
namespace {

constexpr double longest_pause_seconds = 60;
constexpr double seconds_between_signs_of_life = 10;
constexpr double least_closing_seconds = 1;
constexpr double timeouts_for_closing = 6;

class RemoteLogger : public LoggerDestination {
 public:
  RemoteLogger(std::string name, std::unique_ptr<Tracker> tracker, const DeliveryOptions& options)
      : name_(std::move(name)),
        tracker_(std::move(tracker)),
        options_(checked(name_, options)),
        queue_(options.queue_size) {
    set_log_level(options.log_level);
    tracker_->supervise([this] { return is_out_of_time(); },
                        [this] { waiting_since_ = clock_.seconds(); });
  }
  RemoteLogger(const RemoteLogger&) = delete;
  RemoteLogger& operator=(const RemoteLogger&) = delete;
  ~RemoteLogger() override { begin_closing(FitStatus::failed); }

  std::string name() const override { return name_; }
  bool uses(Event event) const override { return starts_work(event); }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    start_sending(state);
  }

  void log_hyperparameters(const std::map<std::string, std::string>& values) override {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, value] : values) parameters_[key] = data::without_secrets(value);
  }

  void log_metrics(const LogRecord& record) override {
    const double now = unix_seconds();
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, value] : record.values)
      queue_.push(
          {key, value, record.timestamp.batch, record.timestamp.epoch, now, record.seconds});
  }

  void persist(const StateArchive& archive) override {
    const std::scoped_lock lock(mutex_);
    queue_.persist(archive);
    archive.keep("log_start", log_start_);
  }

  // In two steps, so that the loggers of a run wait for their servers at the same time.
  void close(State& state, Logger& /*logger*/) override {
    // A run that was found finished may have been killed, or cut off, before it had sent
    // everything.
    if (state.status == FitStatus::finished && !sender_.joinable() && unsent() > 0)
      start_sending(state);
    begin_closing(state.status);
  }

  // It is then ready for another run.
  void post_close() override {
    if (sender_.joinable()) {
      sender_.join();
      if (unsent() > 0)
        warn("{}: {} values were not sent; resuming the run sends them", tracker_->service(),
             unsent());
    }
    queue_ = PointQueue(options_.queue_size);
    parameters_.clear();
    sent_parameters_.clear();
    sent_steps_.clear();
    log_start_ = 0;
  }

 private:
  int64_t unsent() const { return queue_.size() + queue_.missed().value_or(MissedSteps()).values; }

  void start_sending(const State& state) {
    if (sender_.joinable()) return;
    closed_at_ = -1;
    is_open_ = false;
    // A program may add several runs to one log.
    const std::filesystem::path log = state.output_path("metrics.jsonl");
    std::error_code error;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(log, error));
    if (state.resumed_from.empty()) log_start_ = size;
    if (error || log_start_ < 0 || log_start_ > size) log_start_ = 0;
    log_ = LoggedPoints(log, log_start_);
    sender_ = std::jthread(
        [this, id = state.run_id, name = state.run_name] { send_until_closed(id, name); });
  }

  void begin_closing(FitStatus status) {
    const std::scoped_lock lock(mutex_);
    if (closed_at_ >= 0) return;
    status_ = status;
    closed_at_ = clock_.seconds();
    closing_.notify_one();
  }

  /// A server that was already silent before the end gets that much less time. One that is only
  /// slow gets more, unless the run has been told to stop.
  bool is_out_of_time() const {
    if (closed_at_ < 0) return false;
    const double now = clock_.seconds();
    const double timeout = options_.close_timeout_seconds;
    if (now - closed_at_ > timeout * (status_ == FitStatus::paused ? 1 : timeouts_for_closing))
      return true;
    return now - closed_at_ > std::min(least_closing_seconds, timeout) &&
           now - waiting_since_ > timeout;
  }

  void send_until_closed(const std::string& run_id, const std::string& run_name) {
    sigset_t signals;  // A broken connection must not end the program.
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    int failures = 0;
    for (int last_attempts = 3; last_attempts > 0 && (failures == 0 || !is_out_of_time());) {
      const bool is_last = closed_at_ >= 0;
      if (failures == 0) waiting_since_ = clock_.seconds();
      try {
        if (!is_open_) tracker_->open(run_id, run_name);
        is_open_ = true;
        send_all(is_last);
        if (is_last) return tracker_->finish(status_);
        if (std::exchange(failures, 0) > 0) inform("{} can be reached again", tracker_->service());
      } catch (const std::exception& error) {
        const auto* failure = dynamic_cast<const TrackerFailure*>(&error);
        const bool may_pass = failure == nullptr || !failure->refuses_the_key();
        if (failures++ == 0 || !may_pass)
          complain(error, may_pass ? "training goes on, and sending will be tried again"
                                   : "nothing more will be sent");
        if (!may_pass) return;
      }
      last_attempts -= is_last ? 1 : 0;
      const double pause = is_last ? 0.1
                           : failures == 0
                               ? options_.send_interval_seconds
                               : std::min(std::ldexp(std::min(options_.send_interval_seconds, 1.0),
                                                     std::min(failures, 20) - 1),
                                          longest_pause_seconds);
      std::unique_lock lock(mutex_);
      closing_.wait_for(lock, std::chrono::duration<double>(pause),
                        [&] { return !is_last && closed_at_ >= 0; });
    }
  }

  void send_all(bool is_last) {
    std::unique_lock lock(mutex_);
    const std::map<std::string, std::string> parameters = parameters_;
    int64_t remaining = queue_.size();
    lock.unlock();
    if (parameters != sent_parameters_) is_refused([&] { tracker_->send_parameters(parameters); });
    sent_parameters_ = parameters;

    while (send_missed(is_last)) show_life();
    while (remaining > 0) {
      lock.lock();
      const auto [points, end] = queue_.front(tracker_->needs_whole_steps(), is_last);
      const bool must_wait = queue_.missed().has_value();  // Servers take steps only in order.
      lock.unlock();
      if (points.empty() || must_wait) break;
      remaining -= std::ssize(points);
      send_new(points);
      const std::scoped_lock removing(mutex_);
      queue_.remove_before(end);
    }
    show_life();
  }

  void show_life() {
    if (since_sign_of_life_.seconds() < seconds_between_signs_of_life) return;
    tracker_->show_life();
    since_sign_of_life_.lap();
  }

  /// Sends some of what the queue had no room for. Returns whether there was any.
  bool send_missed(bool is_last) {
    std::unique_lock lock(mutex_);
    const std::optional<MissedSteps> missed = queue_.missed();
    if (!missed || !(is_last || queue_.is_past_missed())) return false;
    const std::set<std::string> keys(queue_.keys().begin(), queue_.keys().end());
    lock.unlock();
    PointQueue found(INT64_MAX);
    const int64_t last = log_.read(*missed, keys, found);
    const int64_t count = found.size();
    while (found.size() > 0) {
      auto [points, end] = found.front(tracker_->needs_whole_steps(), /*is_last=*/true);
      std::erase_if(points, [&](const MetricPoint& point) {
        return sent_steps_.contains(point.key) && point.step <= sent_steps_.at(point.key);
      });
      send_new(points);
      found.remove_before(end);
    }
    lock.lock();
    const int64_t lost = queue_.settle_missed(last, count);
    lock.unlock();
    if (lost > 0)
      warn("{}: {} values are lost, as they are neither in the queue nor in metrics.jsonl",
           tracker_->service(), lost);
    return true;
  }

  void send_new(std::vector<MetricPoint> points) {
    const auto is_there = [&](const MetricPoint& point) { return tracker_->has(point); };
    if (std::erase_if(points, is_there) > 0 && !std::exchange(has_skipped_, true)) {
      inform(
          "{} has some of these steps already, and keeps those; for a run of its own, put run_id "
          "in load_ignore_keys",
          tracker_->service());
    }
    if (!points.empty()) send_what_is_taken(points);
    for (const MetricPoint& point : points) sent_steps_[point.key] = point.step;
  }

  /// A server refuses a whole request for one key that it does not like, so that is halved until
  /// the key is alone.
  void send_what_is_taken(const std::vector<MetricPoint>& points) {
    if (!is_refused([&] { tracker_->send_metrics(points); }) || tracker_->needs_whole_steps())
      return;
    std::set<std::string> keys;
    for (const MetricPoint& point : points) keys.insert(point.key);
    if (keys.size() == 1) return;
    const std::string& middle = *std::next(keys.begin(), std::ssize(keys) / 2);
    std::array<std::vector<MetricPoint>, 2> halves;
    for (const MetricPoint& point : points) halves.at(point.key < middle ? 0 : 1).push_back(point);
    for (const std::vector<MetricPoint>& half : halves) send_what_is_taken(half);
  }

  /// What the server finds fault with is dropped, so that it does not block the rest.
  template <class Send>
  bool is_refused(const Send& send) try {
    send();
    return false;
  } catch (const TrackerFailure& failure) {
    if (failure.status != 400 && failure.status != 413 && failure.status != 422) throw;
    if (!std::exchange(was_refused_, true)) complain(failure, "what it refuses is left out");
    return true;
  }

  void complain(const std::exception& error, std::string_view consequence) const {
    warn("{}: {}; {}", tracker_->service(), tracker_->without_keys(error.what()), consequence);
  }

  std::string name_;
  std::unique_ptr<Tracker> tracker_;
  DeliveryOptions options_;
  Stopwatch clock_;
  std::atomic<double> closed_at_ = -1;
  FitStatus status_{};

  std::mutex mutex_;
  std::condition_variable closing_;
  PointQueue queue_;
  std::map<std::string, std::string> parameters_;
  int64_t log_start_ = 0;

  // The sender's own.
  double waiting_since_ = 0;
  Stopwatch since_sign_of_life_;
  std::map<std::string, std::string> sent_parameters_;
  std::map<std::string, int64_t> sent_steps_;  // The last of each key.
  LoggedPoints log_;
  bool is_open_ = false;
  bool has_skipped_ = false;
  bool was_refused_ = false;

  std::jthread sender_;  // Last, so that it is joined first.
};

class TurnedOffLogger : public LoggerDestination {
 public:
  bool uses(Event /*event*/) const override { return false; }
  void log_metrics(const LogRecord& /*record*/) override {}
};

}  // namespace

std::vector<Option> DeliveryOptions::describe() {
  return {
      {"send_interval_seconds",
       send_interval_seconds,
       "How often to send",
       {.range = Range::between(0.01, 3600)}},
      {"close_timeout_seconds",
       close_timeout_seconds,
       "At the end, give up on a server that has been silent this long",
       {.range = Range::between(0, 3600)}},
      {"queue_size",
       queue_size,
       "Values that may wait to be sent; beyond that the oldest are read back from metrics.jsonl",
       {.range = Range::between(1, 1e7)}},
      log_level_option(log_level),
  };
}

std::vector<Option> with_delivery(std::vector<Option> options, DeliveryOptions& delivery) {
  std::ranges::move(delivery.describe(), std::back_inserter(options));
  return options;
}

LoggerDestinationPtr turned_off_logger(const std::string& service, const std::string& reason) {
  warn("{}, so nothing is sent to {}", reason, service);
  return std::make_shared<TurnedOffLogger>();
}

LoggerDestinationPtr remote_logger(std::string name, std::unique_ptr<Tracker> tracker,
                                   const DeliveryOptions& options) {
  return std::make_shared<RemoteLogger>(std::move(name), std::move(tracker), options);
}

}  // namespace stretto
