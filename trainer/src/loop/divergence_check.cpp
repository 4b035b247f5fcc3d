#include "loop/divergence_check.h"

#include <cmath>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/distributed/sharding.h"

namespace stretto {

void DivergenceCheck::watch_loss(const LateScalar& loss) {
  losses_.push_back({loss, state_.timestamp.batch});
  check(false);
}

void DivergenceCheck::watch_gradients(optim::Optimizer& optimizer) {
  halts_.push_back({LateScalar(optimizer.halt()), state_.timestamp.batch});
  check(false);
}

void DivergenceCheck::check(bool waits) {
  for (; !losses_.empty(); losses_.pop_front()) {
    const auto& [loss, batch] = losses_.front();
    if (!waits && !loss.ready()) return;
    require(std::isfinite(loss.value()),
            "the loss is {} at batch {} (counting from 0); try a lower learning rate, and check "
            "the data",
            std::isnan(loss.value()) ? "NaN" : "infinite", batch);
  }
  for (; !halts_.empty(); halts_.pop_front()) {
    const auto& [halt, batch] = halts_.front();
    if (!waits && !halt.ready()) return;
    require(static_cast<int>(halt.value()) != kernels::halted_by_gradient,
            "a gradient is not finite at batch {} (counting from 0); try a lower learning rate, "
            "and check the data",
            batch);
  }
}

void DivergenceCheck::check_weights() const {
  for (const auto& [name, parameter] : state_.model->named_parameters()) {
    require(all(isfinite(distributed::own_rows(parameter).values)).item<bool>(),
            "the parameter {} is not finite after batch {}; try a lower learning rate", name,
            state_.timestamp.batch - 1);
  }
}

}  // namespace stretto
