#include "stretto/trainer/guest.h"

#include "guest/needs.h"
#include "stretto/stretto.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/language.h"
#include "testing/tiny_decoder.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

using namespace std::chrono_literals;

/// A whole batch has about 25 MiB of activations.
TrainerOptions run_of_a_guest(const std::string& save_folder = "") {
  seed_all(3);
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 20});
  const data::DatasetPtr images =
      data::tensors(float_pattern({48, 3, 32, 32}, 0), label_pattern({48}, 1, 10));
  return {.model = model,
          .train_dataloader = data::loader(images, {.batch_size = 24, .shuffle = true}),
          .eval_dataloader = data::loader(images, {.batch_size = 48}),
          .max_duration = "3ba",
          .optimizer = optim::adamw(model->parameters()),
          .device = Device::cpu(),
          .seed = 1,
          .eval_interval = "3ba",
          .save_folder = save_folder,
          .autoresume = !save_folder.empty()};
}

Budget with_room_for(int64_t mebibytes) { return {overhead_of({}) + (mebibytes << 20)}; }

Doubles weights_of(const GuestTrainer& guest) {
  return all_weights(*guest.state().model).to_vector<double>();
}

}  // namespace

TEST_CASE("without a limit on memory, a guest trains as a trainer does") {
  const ThreadLimit one(1);
  const TrainerOptions options = run_of_a_guest();
  Trainer(options).fit();
  GuestTrainer guest([] { return run_of_a_guest(); }, {});
  int64_t slices = 0;
  while (guest.run_for(1ns)) ++slices;
  CHECK(slices > 100);  // It returns within microbatches.
  CHECK(weights_of(guest) == all_weights(*options.model).to_vector<double>());
  CHECK(guest.logged().at("metrics/eval/Accuracy") == guest.state().eval_metric("Accuracy"));
}

TEST_CASE("a guest fits its steps to the budget, with the same bits however it is interrupted") {
  GuestTrainer unbroken([] { return run_of_a_guest(); }, with_room_for(11));
  while (unbroken.step()) {
  }
  CHECK(unbroken.state().device_train_microbatch_size < 12);
  CHECK(unbroken.state().activation_checkpointing);

  const TempDir folder;
  for (int lives = 1;; ++lives) {
    GuestTrainer guest([&] { return run_of_a_guest(folder / "checkpoints"); }, with_room_for(11));
    bool has_more = true;
    for (int slice = 0; slice < 40; ++slice) has_more = guest.run_for(1ns);
    if (has_more) continue;
    CHECK(lives > 3);
    CHECK(weights_of(guest) == weights_of(unbroken));
    break;
  }
}

TEST_CASE("a budget that is too small is refused with a figure that will do") {
  const std::string message = message_of<OutOfMemory>(
      [] { GuestTrainer([] { return run_of_a_guest(); }, with_room_for(4)); });
  CHECK_MENTIONS(message, "too small to train on one sample", "it would take ");
  GuestTrainer guest([] { return run_of_a_guest(); },
                     {std::stoll(message.substr(message.rfind("take ") + 5)) << 20});
  CHECK(guest.step());
  CHECK_REFUSED(guest.save(), "no save_folder");
  CHECK_REFUSED(guest.run_for(0s), "positive");
  CHECK_REFUSED(GuestTrainer([] { return run_of_a_guest(); }, {.threads = 0}), "one thread");
}

TEST_CASE("a guest's failure reaches its host, and an interruption loses nothing") {
  const auto failing = [] {
    TrainerOptions options = tiny_run("4ba");
    options.callbacks = {on_event(Event::batch_end, [](State& state, Logger&) {
      if (state.timestamp.batch == 2) throw std::runtime_error("from the host's callback");
    })};
    return options;
  };
  GuestTrainer guest(failing, {});
  guest.interrupt();
  CHECK(guest.run_for(1h));
  CHECK(guest.state().timestamp.batch == 0);
  CHECK(message_of<std::runtime_error>([&] { guest.run_for(1h); }) == "from the host's callback");
}

TEST_CASE("checkpointed blocks change no gradient, in a ResNet, a BERT and a decoder") {
  const auto check = [](const nn::ModelPtr& model, const Batch& batch) {
    model->to(DType::float64);
    int64_t calls = 0;
    nn::blocks_of(*model).at(0).second->named_modules().at(0).second->register_forward_hook(
        [&](auto&&...) { ++calls; });
    const auto gradients = [&] {
      seed_all(1);
      model->zero_grad();
      nn::total_loss(model->named_losses((*model)(batch), batch)).backward();
      Tensors all;
      for (const Tensor& parameter : model->parameters()) all.push_back(parameter.grad().flatten());
      return concatenate(all);
    };
    const Tensor expected = gradients();
    REQUIRE(nn::checkpoint_blocks(*model));
    CHECK(relative_error(gradients(), expected) < 1e-12);
    CHECK(calls == 3);
  };
  check(nn::resnet_cifar({.depth = 20}), {pattern({2, 3, 8, 8}, 0, -1, 1), tensor({1, 2})});
  check(nn::bert_mlm(small_bert()), token_batch(3));
  const Tensor tokens = label_pattern({2, 9}, 0, 20);
  check(nn::llama({.vocab_size = 20,
                   .hidden_size = 8,
                   .intermediate_size = 8,
                   .num_hidden_layers = 2,
                   .num_attention_heads = 2,
                   .num_key_value_heads = 1}),
        {tokens, tokens});
}

}  // namespace stretto::testing
