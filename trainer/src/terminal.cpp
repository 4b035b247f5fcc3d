#include "trainer/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/check.h"
#include "core/text.h"

namespace stretto {
namespace {

constexpr double seconds_between_redraws = 0.1;
constexpr double seconds_between_lines = 10;
constexpr int64_t widest_bar = 30;

int64_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

StatusLine::StatusLine()
    : on_terminal_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb") {}

bool StatusLine::is_stale() const {
  return since_shown_.seconds() >= (on_terminal_ ? seconds_between_redraws : seconds_between_lines);
}

void StatusLine::show(const std::string& title, int64_t done, int64_t total,
                      const std::string& figures, bool keep) {
  if (!on_terminal_) return keep_line(title + "  " + figures);
  const int64_t room = terminal_columns() - 1;  // A line that wrapped could not be redrawn.
  const int64_t width =
      total > 0
          ? std::clamp<int64_t>(room - std::ssize(title) - std::ssize(figures) - 4, 0, widest_bar)
          : 0;
  const std::string bar =
      width > 0 ? fmt::format(" [{:.<{}}]", std::string(width * std::min(done, total) / total, '#'),
                              width)
                : " ";
  std::string line = title + bar + " " + figures;
  if (std::ssize(line) > room) line.resize(std::min<size_t>(line.rfind("  ", room), room));
  keep ? keep_line(line) : draw(line, true);
}

void StatusLine::finish() {
  if (std::exchange(line_is_open_, false)) std::fputs("\n", stderr);
}

void StatusLine::draw(const std::string& text, bool stays_open) {
  std::fputs(((line_is_open_ ? "\r\x1b[K" : "") + text).c_str(), stderr);
  line_is_open_ = stays_open;
  since_shown_.lap();
}

}  // namespace stretto
