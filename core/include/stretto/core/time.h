#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace stretto {

enum class TimeUnit : uint8_t {
  epoch,      ///< "ep"
  batch,      ///< "ba": one optimizer step
  sample,     ///< "sp"
  token,      ///< "tok"
  duration,   ///< "dur": a fraction of the whole run
  iteration,  ///< "iter": a group of epochs
  second,     ///< "sec", or "1h20m30s"
};

/// An amount of training. Only fractions of the run may be other than whole numbers.
class Time {
 public:
  Time() = default;
  Time(double value, TimeUnit unit);
  /// Reads "3ep", "1e4ba", "0.5dur" or "1h30m", in any case. A bare whole number means epochs.
  Time(std::string_view text);
  Time(const char* text) : Time(std::string_view(text)) {}
  Time(const std::string& text) : Time(std::string_view(text)) {}

  double value() const { return value_; }
  /// The value, rounded toward zero.
  int64_t count() const { return static_cast<int64_t>(value_); }
  TimeUnit unit() const { return unit_; }

  /// Times in different units are unequal. Ordering and arithmetic on them are errors.
  friend bool operator==(const Time&, const Time&) = default;
  std::partial_ordering operator<=>(const Time& other) const;
  Time operator+(const Time& other) const;
  Time operator-(const Time& other) const;
  Time operator%(const Time& other) const;
  /// A fraction of the run.
  Time operator/(const Time& other) const;
  /// Products and quotients round toward zero, unless they are fractions of the run.
  Time operator*(double factor) const;
  Time operator/(double divisor) const;
  /// One of the two must be a fraction of the run.
  Time operator*(const Time& other) const;

 private:
  double value_ = 0;
  TimeUnit unit_ = TimeUnit::epoch;
};

/// Counts of completed work, and the seconds that it took.
struct Timestamp {
  int64_t iteration = 0;
  int64_t epoch = 0;
  int64_t batch = 0;
  int64_t sample = 0;
  int64_t token = 0;
  int64_t epoch_in_iteration = 0;
  int64_t token_in_iteration = 0;
  int64_t batch_in_epoch = 0;
  int64_t sample_in_epoch = 0;
  int64_t token_in_epoch = 0;
  double total_wct = 0;
  double iteration_wct = 0;
  double epoch_wct = 0;
  double batch_wct = 0;

  /// The counter for `unit`, which cannot be a fraction of the run.
  Time get(TimeUnit unit) const;

  void finish_batch(int64_t samples, int64_t tokens, double seconds);
  void finish_epoch();
  void finish_iteration();

  friend bool operator==(const Timestamp&, const Timestamp&) = default;
};

std::string to_string(TimeUnit unit);
std::string to_string(const Time& time);

}  // namespace stretto

#pragma GCC visibility pop
