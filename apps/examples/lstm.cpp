// A stacked, bidirectional LSTM that finds the largest digit in padded sequences of any length.
//
// An argument sets the number of steps.

#include <stretto/stretto.h>

#include <iostream>

using namespace stretto;

namespace {

class Reader : public nn::Module {
 public:
  using Module::forward;
  Tensor forward(const Tensor& digits, const Tensor& lengths) const {
    const auto [output, h, c] =
        lstm_(embedding_(digits), nn::RecurrentArguments{.lengths = lengths});
    return head_(cat({h[-2], h[-1]}, 1));  // The last layer's two directions.
  }

 private:
  nn::Child embedding_ = add_module("embedding", nn::embedding({10, 16}));
  nn::ChildOf<nn::LSTM> lstm_ = add_module("lstm", nn::lstm({.input_size = 16,
                                                             .hidden_size = 32,
                                                             .num_layers = 2,
                                                             .batch_first = true,
                                                             .bidirectional = true}));
  nn::Child head_ = add_module("head", nn::linear({64, 10}));
};

}  // namespace

int main(int count, char** arguments) try {
  seed_all(42);
  const Reader reader;
  const auto optimizer = optim::adam(reader.parameters(), {.lr = 0.01});

  const int steps = count > 1 ? std::stoi(arguments[1]) : 200;
  for (int step = 1; step <= steps; ++step) {
    const Tensor digits = randint(10, {64, 12});
    const Tensor lengths = randint(12, {64}) + 1;
    const Tensor largest = digits.masked_fill(arange(12) >= lengths.unsqueeze(1), 0).max(1);
    const Tensor loss = cross_entropy(reader.forward(digits, lengths), largest);
    optimizer->zero_grad();
    loss.backward();
    optimizer->clip_grad_norm(1);
    optimizer->step();
    if (step <= 10 || step % 50 == 0)
      std::cout << "step " << step << ", loss " << loss.item() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
