#pragma once

#include <cstdint>
#include <string>

#include "core/stopwatch.h"

namespace stretto {

/// Progress on standard error: a bar that is redrawn on a terminal, and otherwise plain lines.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { finish(); }

  bool is_on_terminal() const { return on_terminal_; }
  /// Whether enough time has passed to show something new.
  bool is_stale() const;
  /// Without a positive `total` there is no bar.
  void show(const std::string& title, int64_t done, int64_t total, const std::string& figures,
            bool keep);
  void keep_line(const std::string& line) { draw(line + "\n", false); }
  /// Ends a line that is still open.
  void finish();

 private:
  void draw(const std::string& text, bool stays_open);

  bool on_terminal_;
  bool line_is_open_ = false;
  Stopwatch since_shown_;
};

}  // namespace stretto
