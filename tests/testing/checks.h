#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <initializer_list>
#include <mutex>
#include <ostream>
#include <string>
#include <vector>

#include "stretto/core/error.h"
#include "stretto/core/log.h"
#include "stretto/runtime/devices.h"
#include "testing/numbers.h"
#include "testing/skipping.h"

/// Checks that `text` holds each of the strings that follow.
#define CHECK_MENTIONS(text, ...) \
  CHECK(::stretto::testing::missing_from((text), {__VA_ARGS__}) == "")

/// Checks that `statement` throws a stretto::Error whose message holds each of the strings.
#define CHECK_FAILS(statement, ...)                                                            \
  CHECK_MENTIONS(::stretto::testing::message_of<::stretto::Error>([&] { (void)(statement); }), \
                 __VA_ARGS__)

/// The same for a stretto::UsageError.
#define CHECK_REFUSED(statement, ...)                                                    \
  CHECK_MENTIONS(                                                                        \
      ::stretto::testing::message_of<::stretto::UsageError>([&] { (void)(statement); }), \
      __VA_ARGS__)

namespace stretto::testing {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Integers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

template <class Exception>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return {};
}

inline std::string missing_from(const std::string& text, std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return std::string("no '").append(part).append("' in: ").append(text);
    }
  }
  return "";
}

/// Collects the library's messages while it lives.
class Messages {
 public:
  Messages()
      : previous_(set_message_handler([this](Severity, std::string_view line) {
          const std::scoped_lock lock(mutex_);
          text.append(line).append("\n");
        })) {}
  Messages(const Messages&) = delete;
  Messages& operator=(const Messages&) = delete;
  ~Messages() { set_message_handler(previous_); }

  std::string text;

 private:
  std::mutex mutex_;
  MessageHandler previous_;
};

class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_num_threads(previous_); }

 private:
  int previous_ = num_threads();
};

}  // namespace stretto::testing

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static doctest::String convert(const std::vector<T>& values) {
    doctest::String text = "[";
    for (const T& value : values) text += doctest::toString(value) + " ";
    return text + "]";
  }
};
