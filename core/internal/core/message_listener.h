#pragma once

#include "stretto/core/log.h"

namespace stretto {

/// Gets a copy of every message while it lives, whatever the program's own handler is.
class MessageListener {
 public:
  /// `listen` is called for one message at a time, and must not send any.
  explicit MessageListener(MessageHandler listen);
  MessageListener(const MessageListener&) = delete;
  MessageListener& operator=(const MessageListener&) = delete;
  ~MessageListener();
};

}  // namespace stretto
