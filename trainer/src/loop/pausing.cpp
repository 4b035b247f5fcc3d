#include "loop/pausing.h"

#include "core/collectives.h"
#include "io/cancellation.h"

namespace stretto {

void Pausing::check() const {
  const auto& should_pause = run_.options.should_pause;
  const bool is_asked = stop_.stop_requested() || (should_pause && should_pause());
  if (on_any_rank(*run_.state.communicator, is_asked)) throw Paused();
}

void Pausing::run_interruptibly(const std::function<void()>& fetch) const {
  const bool was_interrupted = !data::finishes_unless_stopped(stop_, fetch);
  if (on_any_rank(*run_.state.communicator, was_interrupted)) throw Paused();
}

}  // namespace stretto
