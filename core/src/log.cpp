#include "stretto/core/log.h"

#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "core/message_listener.h"

namespace stretto {
namespace {

std::mutex handler_mutex;
MessageHandler current_handler;
std::map<const MessageListener*, MessageHandler> listeners;

void print_warning(Severity severity, std::string_view text) {
  if (severity != Severity::warning) return;
  // In one piece, so that the lines of several threads do not mingle.
  const std::string line = std::string("stretto: warning: ").append(text).append("\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

MessageHandler set_message_handler(MessageHandler handler) {
  const std::scoped_lock lock(handler_mutex);
  return std::exchange(current_handler, std::move(handler));
}

MessageListener::MessageListener(MessageHandler listen) {
  const std::scoped_lock lock(handler_mutex);
  listeners.emplace(this, std::move(listen));
}

MessageListener::~MessageListener() {
  const std::scoped_lock lock(handler_mutex);
  listeners.erase(this);
}

void send_message(Severity severity, std::string_view text) {
  std::unique_lock lock(handler_mutex);
  const MessageHandler handler = current_handler;
  for (const auto& [owner, listen] : listeners) listen(severity, text);
  lock.unlock();
  try {
    handler ? handler(severity, text) : print_warning(severity, text);
  } catch (...) {
    return;  // Destructors and worker threads send messages too.
  }
}

}  // namespace stretto
