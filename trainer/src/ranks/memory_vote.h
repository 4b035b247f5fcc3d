#pragma once

#include <functional>
#include <utility>

#include "core/check.h"
#include "core/collectives.h"

namespace stretto {

/// Turns OutOfMemory on one rank into OutOfMemory on all, wherever in the step it happens.
///
/// Within `run`, the ranks vote before each collective. One that has run out casts a last vote, and
/// so the others throw in place of starting a collective that it would never join.
class MemoryVote : public CommunicatorWrapper {
 public:
  using CommunicatorWrapper::CommunicatorWrapper;

  void run(const std::function<void()>& work) try {
    is_open_ = true;
    work();
    vote_to_go_on();
    is_open_ = false;
  } catch (const OutOfMemory&) {
    if (std::exchange(is_open_, false)) on_any_rank(inner(), true);
    throw;
  } catch (...) {
    is_open_ = false;
    throw;
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    vote_to_go_on();
    return inner().start(collective);
  }

 private:
  void vote_to_go_on() {
    if (!is_open_ || !on_any_rank(inner(), false)) return;
    is_open_ = false;
    fail<OutOfMemory>("another rank has run out of memory");
  }

  bool is_open_ = false;
};

}  // namespace stretto
