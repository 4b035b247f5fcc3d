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
class MemoryVote : public CommunicatorWrapper, public std::enable_shared_from_this<MemoryVote> {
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

  CommunicatorPtr split(int color) override {
    return std::make_shared<Part>(inner().split(color), shared_from_this());
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    vote_to_go_on();
    return inner().start(collective);
  }

 private:
  /// Every part starts as many collectives, so all ranks can vote before each.
  class Part : public CommunicatorWrapper {
   public:
    Part(CommunicatorPtr part, std::shared_ptr<MemoryVote> whole)
        : CommunicatorWrapper(std::move(part)), whole_(std::move(whole)) {}

   protected:
    std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
      whole_->vote_to_go_on();
      return inner().start(collective);
    }

   private:
    std::shared_ptr<MemoryVote> whole_;
  };

  void vote_to_go_on() {
    if (!is_open_ || !on_any_rank(inner(), false)) return;
    is_open_ = false;
    fail<OutOfMemory>("another rank has run out of memory");
  }

  bool is_open_ = false;
};

}  // namespace stretto
