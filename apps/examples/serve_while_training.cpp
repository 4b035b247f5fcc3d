// An application that answers requests from its own memory, while a background thread fine-tunes a
// copy of the model and publishes the weights after each epoch.

#include <stretto/stretto.h>

#include <array>
#include <chrono>
#include <future>
#include <iostream>
#include <stop_token>

using namespace stretto;

namespace {

using Request = std::array<float, 4>;

nn::ModelPtr new_model() {
  return nn::classifier(nn::sequential({nn::linear({4, 32}), nn::relu(), nn::linear({32, 4})}));
}

/// Teaches the model to name a request's largest number.
void fine_tune(const nn::ModelPtr& model, Predictor& serving, const std::stop_token& stop) {
  const ThreadLimit limit(1);  // The other cores are for requests.
  const Tensor examples = randn({2048, 4});
  Trainer trainer({
      .model = model,
      .train_dataloader = data::loader(data::tensors(examples, argmax(examples, 1)),
                                       {.batch_size = 32, .shuffle = true}),
      .max_duration = "1000ep",
      .callbacks = {on_event(Event::epoch_end,
                             [&](State&, Logger&) { serving.set_weights(trainer.weights()); })},
      .seed = 1,
  });
  trainer.fit({.stop_token = stop});
}

int64_t answer(const Predictor& serving, const Request& request) {
  return argmax(serving(from_memory(request.data(), {1, 4})), 1).item<int64_t>();
}

}  // namespace

int main() try {
  set_message_handler([](Severity, std::string_view text) { std::cerr << text << '\n'; });
  Predictor serving({.model = new_model()});  // Or with a load_path, to start from trained weights.
  std::stop_source stop;  // NOLINT(misc-const-correctness): only libstdc++ allows const.
  auto training =
      std::async(std::launch::async, fine_tune, new_model(), std::ref(serving), stop.get_token());

  Generator random(7);
  int64_t served = 0;
  int64_t right_in_a_row = 0;
  while (right_in_a_row < 50 &&
         training.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    Request request{};
    for (float& value : request) value = static_cast<float>(2 * random.uniform() - 1);
    const int64_t largest = std::ranges::max_element(request) - request.begin();
    right_in_a_row = answer(serving, request) == largest ? right_in_a_row + 1 : 0;
    ++served;
  }
  stop.request_stop();
  training.get();  // Whatever the fit threw arrives here.
  empty_cache(serving.device());

  std::cout << served << " requests, of which the last " << right_in_a_row
            << " were answered rightly\n";
  return right_in_a_row == 50 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
