#include "stretto/autograd/ops.h"
#include "stretto/optim/plateau.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/golden.h"

namespace stretto::testing {

TEST_CASE("rates fall on a plateau as PyTorch's do, for a loss or for a score of either sign") {
  const Doubles noise = pattern({40}, 0, 0, 0.2).to_vector<double>();
  for (const bool maximize : {false, true}) {
    const optim::OptimizerPtr optimizer = optim::sgd({zeros({1}).set_requires_grad()}, {.lr = 1});
    optim::ReduceLROnPlateau plateau(optimizer, {maximize, 0.5, 2, 0.05, 1, 0.05});
    Doubles rates;
    for (size_t step = 0; step < noise.size(); ++step) {
      plateau.step((1 + 2 / static_cast<double>(step + 1) + noise[step]) * (maximize ? -1 : 1));
      rates.push_back(optimizer->lr());
    }
    CHECK(rates == read_golden("layers")["plateau"].get<Doubles>());
  }
}

TEST_CASE("a saved optimizer goes on with the same bits") {
  const TempDir folder;
  const auto step = [](optim::Optimizer& optimizer, const Tensor& w) {
    optimizer.zero_grad();
    w.pow(4).sum().backward();
    optimizer.step();
  };
  const Tensor w = float_pattern({3, 2}, 0).set_requires_grad();
  const optim::OptimizerPtr first = optim::adamw({w});
  step(*first, w);
  first->set_lr(0.25);
  optim::save_optimizer(*first, folder / "adam");

  const Tensor copy = w.detach().clone().set_requires_grad();
  const optim::OptimizerPtr second = optim::adamw({copy});
  optim::load_optimizer(*second, folder / "adam");
  step(*first, w);
  step(*second, copy);
  CHECK(copy.to_vector() == w.to_vector());

  const optim::OptimizerPtr other = optim::adamw({ones({4}).set_requires_grad()}, {.lr = 0.5});
  CHECK_REFUSED(optim::load_optimizer(*other, folder / "adam"), "state.0.exp_avg", "[4]");
  CHECK(other->lr() == 0.5);
  CHECK_REFUSED(optim::load_optimizer(*optim::sgd({copy}), folder / "adam"), "exp_avg");
}

}  // namespace stretto::testing
