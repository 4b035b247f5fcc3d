#pragma once

#include <functional>
#include <memory>

namespace stretto {

/// Keeps the host's knowledge of a device's memory true while a Graph changes that memory.
class ReplayObserver {
 public:
  virtual ~ReplayObserver() = default;

  /// The capture has ended, perhaps by an error. None of its work has been done.
  virtual void after_capture() = 0;
  /// It may launch work of its own.
  virtual void before_replay() = 0;
  /// The versions of what the replay writes have risen.
  virtual void after_replay() = 0;
};

/// If the calling thread is capturing a Graph that has no observer for `subject`, gives it one.
void observe_replays(const void* subject,
                     const std::function<std::unique_ptr<ReplayObserver>()>& make);

}  // namespace stretto
