#pragma once

#include <functional>
#include <memory>

#include "stretto/core/communicator.h"

namespace gloo {
class Context;
}

namespace stretto::cpu::rendezvous {

/// Takes the tensors' addresses, and returns a call that carries the collective out on any thread.
std::function<void()> prepare(const Collective& collective,
                              const std::shared_ptr<gloo::Context>& ranks);

}  // namespace stretto::cpu::rendezvous
