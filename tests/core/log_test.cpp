#include "stretto/core/log.h"

#include <fcntl.h>
#include <unistd.h>

#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {

TEST_CASE("without a handler, warnings go to standard error and notices nowhere") {
  const TempDir directory;
  const MessageHandler previous = set_message_handler({});
  const int usual = dup(STDERR_FILENO);
  const int file = open(directory.write("errors", "").c_str(), O_WRONLY);
  dup2(file, STDERR_FILENO);
  send_message(Severity::info, "all is well");
  send_message(Severity::warning, "mind the gap");
  {
    const Messages messages;
    send_message(Severity::warning, "for the handler alone");
  }
  dup2(usual, STDERR_FILENO);
  close(file);
  close(usual);
  set_message_handler(previous);
  CHECK(directory.read("errors") == "stretto: warning: mind the gap\n");
}

}  // namespace stretto::testing
