// A two-tower retrieval model. It learns to find an item from a bag of a user's features, with the
// batch's other items as negatives.
//
// An argument sets the number of steps.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

constexpr int64_t batch = 64;
constexpr int64_t items = 200;

class Tower : public nn::Module {
 public:
  /// From ids [N, count] to vectors of length 1.
  Tensor forward(const Tensor& ids) override {
    return normalize(project_(embedding_(ids).mean(1)));
  }

 private:
  nn::Child embedding_ = add_module("embedding", nn::embedding({items, 32}));
  nn::Child project_ = add_module(
      "project", nn::sequential({nn::linear({32, 64}), nn::gelu(), nn::linear({64, 16})}));
};

}  // namespace

int main(int count, char** arguments) try {
  seed_all(42);
  const auto for_users = std::make_shared<Tower>();
  const auto for_items = std::make_shared<Tower>();
  const auto optimizer =
      optim::adam(nn::module_list({for_users, for_items})->parameters(), {.lr = 0.01});

  const int steps = count > 1 ? std::stoi(arguments[1]) : 300;
  for (int step = 1; step <= steps; ++step) {
    const Tensor chosen = randint(items, {batch, 1});
    const Tensor features = (7 * chosen + randint(5, {batch, 3})) % items;
    const Tensor scores = 10 * einsum("ud,id->ui", {(*for_users)(features), (*for_items)(chosen)});
    // An item that is in the batch twice is no negative for itself.
    const Tensor is_repeat = (chosen == chosen.transpose()) & ~eye(batch, {DType::boolean});
    const Tensor loss = cross_entropy(scores.masked_fill(is_repeat, -1e9), arange(batch));
    optimizer->zero_grad();
    loss.backward();
    optimizer->step();
    if (step <= 10 || step % 50 == 0)
      std::cout << "step " << step << ", loss " << loss.item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
