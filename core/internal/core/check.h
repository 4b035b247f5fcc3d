#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "core/rounding.h"
#include "stretto/core/device.h"
#include "stretto/core/dtype.h"
#include "stretto/core/error.h"
#include "stretto/core/log.h"
#include "stretto/core/shape.h"
#include "stretto/core/time.h"

namespace stretto {

template <class T, class... Candidates>
concept OneOf = (std::same_as<T, Candidates> || ...);

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Exception(fmt::format(message, args...));
}

/// The message is formatted only on failure.
template <class Exception = Error, class... Args>
void require(bool condition, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail<Exception, Args...>(message, args...);
  }
}

template <class... Args>
void warn(fmt::format_string<const Args&...> message, const Args&... args) {
  send_message(Severity::warning, fmt::format(message, args...));
}

template <class... Args>
void inform(fmt::format_string<const Args&...> message, const Args&... args) {
  send_message(Severity::info, fmt::format(message, args...));
}

/// `dim` as an index into `shape`, counting negative values from the end.
int wrap_dim(std::string_view op, int64_t dim, const Shape& shape);

}  // namespace stretto

template <stretto::OneOf<stretto::Device, stretto::DType, stretto::Size2d, stretto::Time> T>
struct fmt::formatter<T, char> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};

template <>
struct fmt::formatter<stretto::Shape> : fmt::formatter<fmt::string_view> {
  auto format(const stretto::Shape& shape, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(shape), context);
  }
};
