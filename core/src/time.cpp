#include "stretto/core/time.h"

#include <array>
#include <cmath>
#include <optional>

#include "core/check.h"
#include "core/text.h"

namespace stretto {
namespace {

constexpr std::array<std::string_view, 7> suffixes{"ep", "ba", "sp", "tok", "dur", "iter", "sec"};
constexpr double largest_count = 0x1p53;  // Doubles hold every whole number up to here.

/// "1h20m30s", or any of its parts in that order.
std::optional<double> parse_clock(std::string_view text) {
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  for (const auto& [letter, factor] : {std::pair('h', 3600), {'m', 60}, {'s', 1}}) {
    const size_t end = text.find(letter);
    if (end == std::string_view::npos) continue;
    const std::optional<double> part = parse_number(text.substr(0, end));
    if (!part || *part < 0) return std::nullopt;
    seconds += *part * factor;
    text.remove_prefix(end + 1);
  }
  return text.empty() ? std::optional(seconds) : std::nullopt;
}

Time parse_time(std::string_view original) {
  const std::string text = lowercase(trimmed(original));
  if (const auto epochs = parse_number(text)) return {*epochs, TimeUnit::epoch};
  for (size_t unit = 0; unit < suffixes.size(); ++unit) {
    if (!text.ends_with(suffixes[unit])) continue;
    if (const auto value = parse_number(text.substr(0, text.size() - suffixes[unit].size()))) {
      return {*value, static_cast<TimeUnit>(unit)};
    }
  }
  if (const auto seconds = parse_clock(text)) return {*seconds, TimeUnit::second};
  fail<UsageError>(
      "{} is not a time: write a number and a unit (ep, ba, sp, tok, dur, iter or sec), as in 3ep; "
      "or a span such as 1h30m",
      in_quotes(original));
}

Time truncated(double value, TimeUnit unit) {
  return {unit == TimeUnit::duration ? value : std::trunc(value), unit};
}

/// The value of `b`, once its unit is known to be that of `a`.
double matching_value(const Time& a, const Time& b) {
  require(a.unit() == b.unit(), "the times {} and {} have different units", a, b);
  return b.value();
}

double nonzero(double divisor) {
  require(divisor != 0, "a time was divided by zero");
  return divisor;
}

}  // namespace

Time::Time(double value, TimeUnit unit) : value_(value), unit_(unit) {
  require<UsageError>(std::abs(value) <= largest_count, "the time {} is too large", *this);
  require<UsageError>(unit == TimeUnit::duration || value == std::trunc(value),
                      "the time {} must be a whole number: only dur may be fractional", *this);
}

Time::Time(std::string_view text) : Time(parse_time(text)) {}

std::partial_ordering Time::operator<=>(const Time& other) const {
  return value_ <=> matching_value(*this, other);
}

Time Time::operator+(const Time& other) const {
  return {value_ + matching_value(*this, other), unit_};
}
Time Time::operator-(const Time& other) const {
  return {value_ - matching_value(*this, other), unit_};
}

Time Time::operator%(const Time& other) const {
  return {std::fmod(value_, nonzero(matching_value(*this, other))), unit_};
}

Time Time::operator/(const Time& other) const {
  return {value_ / nonzero(matching_value(*this, other)), TimeUnit::duration};
}

Time Time::operator*(double factor) const { return truncated(value_ * factor, unit_); }
Time Time::operator/(double divisor) const { return truncated(value_ / nonzero(divisor), unit_); }

Time Time::operator*(const Time& other) const {
  require(unit_ == TimeUnit::duration || other.unit_ == TimeUnit::duration,
          "cannot multiply {} by {}: one of them must be in dur", *this, other);
  return unit_ == TimeUnit::duration ? other * value_ : *this * other.value_;
}

Time Timestamp::get(TimeUnit unit) const {
  const auto counted = [unit](int64_t count) { return Time(static_cast<double>(count), unit); };
  switch (unit) {
    case TimeUnit::epoch: return counted(epoch);
    case TimeUnit::batch: return counted(batch);
    case TimeUnit::sample: return counted(sample);
    case TimeUnit::token: return counted(token);
    case TimeUnit::iteration: return counted(iteration);
    case TimeUnit::second: return truncated(total_wct, unit);
    case TimeUnit::duration: break;
  }
  fail("a timestamp has no counter in dur: that needs the length of the run");
}

void Timestamp::finish_batch(int64_t samples, int64_t tokens, double seconds) {
  for (int64_t* counter : {&batch, &batch_in_epoch}) ++*counter;
  for (int64_t* counter : {&sample, &sample_in_epoch}) *counter += samples;
  for (int64_t* counter : {&token, &token_in_epoch, &token_in_iteration}) *counter += tokens;
  for (double* clock : {&total_wct, &iteration_wct, &epoch_wct}) *clock += seconds;
  batch_wct = seconds;
}

void Timestamp::finish_epoch() {
  ++epoch;
  ++epoch_in_iteration;
  batch_in_epoch = sample_in_epoch = token_in_epoch = 0;
  epoch_wct = batch_wct = 0;
}

void Timestamp::finish_iteration() {
  ++iteration;
  epoch_in_iteration = token_in_iteration = 0;
  iteration_wct = 0;
}

std::string to_string(TimeUnit unit) { return std::string(suffixes.at(static_cast<size_t>(unit))); }

std::string to_string(const Time& time) {
  return fmt::format("{}{}", time.value(), to_string(time.unit()));
}

}  // namespace stretto
