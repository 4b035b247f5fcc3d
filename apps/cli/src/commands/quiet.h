#pragma once

#include <utility>

#include "stretto/core/log.h"

namespace stretto::recipes::commands {

/// Drops the library's messages while it lives, for work that is done twice.
class Quiet {
 public:
  Quiet() = default;
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { set_message_handler(std::move(previous_)); }

 private:
  MessageHandler previous_ = set_message_handler([](Severity, std::string_view) {});
};

}  // namespace stretto::recipes::commands
