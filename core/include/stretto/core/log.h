#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#pragma GCC visibility push(default)

namespace stretto {

enum class Severity : uint8_t { info, warning };

using MessageHandler = std::function<void(Severity, std::string_view)>;

/// Routes the library's notices and warnings. Without a handler, warnings go to standard error and
/// notices are dropped. The handler may be called from any thread, and what it throws is dropped.
/// Returns the one that it replaces.
MessageHandler set_message_handler(MessageHandler handler);

void send_message(Severity severity, std::string_view text);

}  // namespace stretto

#pragma GCC visibility pop
