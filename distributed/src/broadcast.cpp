#include "stretto/distributed/broadcast.h"

#include "core/memory/pager.h"
#include "stretto/autograd/ops.h"

namespace stretto::distributed {

void broadcast_weights(const nn::Module& module, Communicator& ranks) {
  const NoGrad no_grad;
  for (const auto& [name, value] : module.state_dict()) {
    if (is_paged(value)) continue;
    const Tensor packed = contiguous(value);
    ranks.broadcast(packed);
    if (ranks.rank() != 0 && !packed.is(value)) copy_(value, packed);
  }
}

}  // namespace stretto::distributed
