#include <cmath>

#include "gpu/gpu.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/loss_scaler.h"
#include "stretto/runtime/transfer.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("no step is taken after a bad label, until the host has heard of it") {
  for (const optim::UpdateRule& rule :
       {optim::UpdateRule(optim::AdamwOptions{}), optim::UpdateRule(optim::MuonOptions{})}) {
    const Tensor logits = to(float_pattern({2, 1500}, 0), gpu).set_requires_grad();
    const Tensor good = to(tensor<int64_t>({1, 2}), gpu);
    const Tensor bad = to(tensor<int64_t>({1, 1500}), gpu);
    optim::Optimizer optimizer({{{logits}, rule}});
    const auto step = [&](const Tensor& labels) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(logits, labels);
      loss.backward();
      LateScalar logged(loss);
      optimizer.step();
      return logged;
    };
    step(good);
    const Floats before = logits.to_vector();
    const LateScalar first = step(bad);
    step(good);
    CHECK_FAILS(first.value(), "label 1500");
    CHECK(logits.to_vector() == before);
    CHECK(optimizer.parameter_states().at(0).at("step").item() == 1);
    step(good);
    CHECK(logits.to_vector() != before);
  }
}

TEST_CASE("no guarded step is taken after a loss or a gradient that is not finite") {
  for (const bool scales : {false, true}) {
    for (const auto cause : {kernels::halted_by_loss, kernels::halted_by_gradient}) {
      const Tensor w = zeros({3000}, {.device = gpu}).set_requires_grad();
      const auto optimizer = optim::sgd({w}, {.lr = 1});
      optim::LossScaler scaler(gpu);
      const auto step = [&](double offset, double last) {
        optimizer->zero_grad();
        const Tensor loss = sum(w) + offset;
        (scales ? scaler.scale(loss) : loss).backward();
        select(w.grad(), 0, 2999) *= last;
        optimizer->guard_step(loss);
        scales ? scaler.step(*optimizer) : optimizer->step();
      };
      step(0, 1);
      cause == kernels::halted_by_loss ? step(NAN, 1) : step(0, INFINITY);
      step(0, 1);
      const bool is_only_skipped = scales && cause == kernels::halted_by_gradient;
      CHECK(w.to_vector() == Floats(3000, is_only_skipped ? -2 : -1));
      CHECK(optimizer->halt().item<int64_t>() == (is_only_skipped ? kernels::not_halted : cause));
      fill_(optimizer->halt(), 0);
      step(0, 1);
      CHECK(w.to_vector() == Floats(3000, is_only_skipped ? -3 : -2));
    }
  }
}

}  // namespace stretto::testing
