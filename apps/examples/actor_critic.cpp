// Advantage actor-critic. Each of many walkers on a line is rewarded for staying near its middle.
//
// An argument sets the number of steps.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

constexpr int64_t walkers = 64;
constexpr int64_t horizon = 8;
constexpr double discount = 0.9;

nn::ModulePtr mlp(int64_t outputs) {
  return nn::sequential({nn::linear({1, 32}), nn::tanh(), nn::linear({32, outputs})});
}

}  // namespace

int main(int count, char** arguments) try {
  seed_all(42);
  const nn::ModulePtr actor = mlp(3);  // Left, stay or right.
  const nn::ModulePtr critic = mlp(1);
  const auto optimizer = optim::adam(nn::module_list({actor, critic})->parameters(), {.lr = 0.01});

  const int steps = count > 1 ? std::stoi(arguments[1]) : 300;
  for (int step = 1; step <= steps; ++step) {
    Tensor position = 2 * rand({walkers, 1}) - 1;
    const Tensor log_probs = zeros({horizon, walkers});
    const Tensor values = zeros({horizon, walkers});
    const Tensor returns = zeros({horizon, walkers});
    for (int64_t t = 0; t < horizon; ++t) {
      const auto policy = distributions::Categorical::from_logits((*actor)(position));
      const Tensor action = policy.sample();
      log_probs[t] = policy.log_prob(action);
      values[t] = (*critic)(position).squeeze(1);
      position = position + 0.2 * (action - 1).unsqueeze(1);
      returns[t] = -position.abs().squeeze(1);
    }
    for (int64_t t = horizon - 2; t >= 0; --t) returns[t] += discount * returns[t + 1];

    const Tensor advantages = returns - values.detach();
    const Tensor loss = smooth_l1_loss(values, returns) - (log_probs * advantages).mean();
    optimizer->zero_grad();
    loss.backward();
    optimizer->step();
    if (step <= 10 || step % 50 == 0)
      std::cout << "step " << step << ", loss " << loss.item() << ", return "
                << returns[0].mean().item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
