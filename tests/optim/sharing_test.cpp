#include <array>

#include "stretto/algorithms/sam.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizer.h"
#include "stretto/runtime/interop.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("kept gradients keep their values, and only they cost a copy") {
  const Tensor w = ones({1}).set_requires_grad();
  const auto optimizer = optim::sgd({w});
  std::vector<Tensor> kept(4);
  for (int i = 0; i < 4; ++i) {
    optimizer->zero_grad();
    sum(w * (i + 1)).backward();
    kept[i] = i == 2 ? flatten(unsqueeze(w.grad(), 0)) : w.grad();
    optimizer->step();
  }
  sum(w).backward();  // Until it is cleared, the last is the gradient itself.
  CHECK(concatenate(kept).to_vector() == Floats{1, 2, 3, 5});
  optimizer->zero_grad();

  sum(w).backward();
  CHECK(w.grad().raw_data() == optimizer->flat().gradients.raw_data());
  const int64_t bytes = memory_stats().allocated_bytes;
  optimizer->zero_grad();
  CHECK(memory_stats().allocated_bytes == bytes);
  CHECK(concatenate(kept).to_vector() == Floats{1, 2, 3, 5});
}

TEST_CASE("a gradient that was taken before packing is still the gradient") {
  const Tensor w = zeros({2}).set_requires_grad();
  sum(w).backward();
  const Tensor gradient = w.grad();
  const auto optimizer = optim::sgd({w}, {.lr = 1});
  optimizer->pack();
  gradient *= 3;
  optimizer->step();
  CHECK(w.to_vector() == Floats{-3, -3});
}

TEST_CASE("a parameter that is a view, or the host's memory, stays shared") {
  const Tensor table = zeros({2, 2});
  const Tensor column = select(table, 1, 0).set_requires_grad();
  std::array<float, 2> mine{1, 2};
  const Tensor borrowed = from_memory(mine.data(), {2}).set_requires_grad();
  const auto optimizer = optim::sgd({column, borrowed}, {.lr = 0.5});
  for (int step = 0; step < 2; ++step) {
    optimizer->zero_grad();
    sum(column + borrowed).backward();
    optimizer->step();
    table += 8;
    mine[1] += 8;
  }
  CHECK(table.to_vector() == Floats{15, 16, 15, 16});
  CHECK(column.to_vector() == Floats{15, 15});
  CHECK(Floats(mine.begin(), mine.end()) == Floats{0, 17});
  CHECK_REFUSED(optim::sgd({column, column.detach()})->pack(), "same memory");
}

TEST_CASE("SAM and Muon train a shared parameter as they do any other") {
  const auto trained = [](const Tensor& w) {
    const auto optimizer = optim::muon({w.set_requires_grad()});
    for (int step = 0; step < 3; ++step) {
      algorithms::compute_sam_gradients(*optimizer, [&] { sum(exp(w)).backward(); }, {.rho = 1});
      optimizer->step();
    }
    return w.to_vector();
  };
  const Tensor table = float_pattern({2, 3, 4}, 0);
  const Floats expected = trained(clone(select(table, 0, 1)));
  trained(select(table, 0, 1));
  CHECK(select(table, 0, 1).to_vector() == expected);
}

}  // namespace stretto::testing
