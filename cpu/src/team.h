#pragma once

#include <cstdint>
#include <functional>

// Each thread that divides work has a team of workers, which start on demand and end with it.
//
// They are not OpenMP's, whose waiting threads spin for milliseconds, as only an environment
// variable can prevent. When programs share cores, that keeps the thread that is waited for off
// its core. Ours offer the core to others as they wait, and soon sleep.
namespace stretto::cpu::team {

enum class Seating : uint8_t {
  loose,       ///< The caller takes any seat that its worker has not yet reached.
  all_at_once  ///< Each seat has a thread, so they may wait for each other.
};

/// Calls `work(seat)`, which must not throw, for each seat in [0, size). The caller has seat 0.
/// It must not be within a team's work itself.
void run(int size, Seating seating, const std::function<void(int)>& work);

struct Place {
  int seat = 0;
  int size = 0;  ///< 0 outside any team's work.
};

/// The calling thread's.
Place place();

/// Returns once every seat has called it, if they run all at once.
void barrier();

}  // namespace stretto::cpu::team
