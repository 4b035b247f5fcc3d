#include "stretto/core/log.h"

#include <mutex>
#include <utility>

namespace stretto {
namespace {

std::mutex handler_mutex;
MessageHandler current_handler;

}  // namespace

MessageHandler set_message_handler(MessageHandler handler) {
  const std::scoped_lock lock(handler_mutex);
  return std::exchange(current_handler, std::move(handler));
}

void send_message(Severity severity, std::string_view text) {
  std::unique_lock lock(handler_mutex);
  const MessageHandler handler = current_handler;
  lock.unlock();
  if (handler) handler(severity, text);
}

}  // namespace stretto
