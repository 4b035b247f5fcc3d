#include "testing/on_any_device.h"

#include <cmath>

#include "testing/golden.h"
#include "testing/training.h"

namespace stretto::testing {

void check_loss_scaler(Device device) {
  const json golden = read_golden("loss_scaler");
  for (const bool unscales_first : {false, true}) {
    CAPTURE(unscales_first);
    const Tensor weight = to(float_pattern({1001}, 0), device).set_requires_grad();
    const Tensor unused = ones({3}, {.device = device}).set_requires_grad();
    const optim::OptimizerPtr optimizer =
        optim::adam({unused, weight}, {.lr = 0.1, .weight_decay = 0.5});
    optim::LossScaler scaler(device, {.init_scale = 1024, .growth_interval = 3});
    int64_t step = 0;
    int64_t skipped = 0;
    for (const json& expected : golden) {
      CAPTURE(step);
      const Tensor slope = float_pattern({1001}, ++step);
      if (expected["overflows"])
        fill_(select(slope, 0, 1000 - step * 50), ++skipped % 2 == 0 ? NAN : 1e38);
      optimizer->zero_grad();
      scaler.scale(sum(weight * to(slope, device))).backward();
      if (unscales_first) scaler.unscale(*optimizer);
      scaler.step(*optimizer);
      CHECK(scaler.current_scale().item() == expected["scale"].get<double>());
      CHECK(fingerprint_error(to(weight.detach(), Device::cpu()), expected["weight"]) < 1e-5);
      if (!expected["overflows"]) CHECK(relative_error(weight.grad(), slope) == 0);
    }
    CHECK((skipped == 3 && scaler.skipped_steps().item() == 3));
    CHECK(unused.to_vector() == Floats(3, 1));
    CHECK_FAILS(scaler.step(*optim::sgd({ones({1}, {.device = device})})), "two optimizers");
    CHECK_FAILS(scaler.step(*optimizer), "no loss has been scaled");
    scaler.scale(sum(weight));
    CHECK_FAILS(scaler.step(*optim::sgd({ones({1}, {DType::float16, device})})),
                "float16 parameters");
  }
}

void check_padding_index(Device device) {
  const Tensor weight = to(tensor({1.0F, 2.0F, 3.0F}, {3, 1}), device).set_requires_grad();
  const Tensor rows = embedding(to(tensor<int64_t>({1, 2, 1, 2}), device), weight, 1);
  sum(rows).backward();
  CHECK(rows.to_vector() == Floats{2, 3, 2, 3});
  CHECK(weight.grad().to_vector() == Floats{0, 0, 2});
}

void check_forced_overflow(Device device, bool capture_graphs) {
  // Targets this far off leave the loss finite, but not its scaled float16 gradient.
  class Regression : public nn::Model {
   public:
    Regression() { allow_capture(); }
    Tensor forward(const Tensor& x) override { return layer_(x); }
    Tensor loss(const Tensor& outputs, const Batch& batch) override {
      return mse_loss(to(outputs, DType::float32), batch.targets) / 100;
    }

   private:
    nn::Child layer_ = add_module("layer", nn::linear({3, 2}));
  };
  const Tensor targets = float_pattern({24, 2}, 1);
  fill_(select(targets, 0, 13), 1e4);
  const auto model = std::make_shared<Regression>();
  fill_with_patterns(*model);
  const auto log = in_memory_logger();
  Tensor before = all_weights(*model);
  const auto seen =
      observe_fit({.model = model,
                   .train_dataloader = data::loader(
                       data::tensors(float_pattern({24, 3}, 0), targets), {.batch_size = 4}),
                   .max_duration = "1ep",
                   .loggers = {log},
                   .device = device,
                   .precision = Precision::amp_fp16,
                   .capture_graphs = capture_graphs},
                  Event::batch_end, [&](State& state) {
                    const Tensor now = to(all_weights(*model), Device::cpu());
                    const bool moved = relative_error(now, std::exchange(before, now)) > 0;
                    return (moved ? 1 : -1) * state.loss_scaler->current_scale().item<int64_t>();
                  });
  CHECK(seen == Integers{65536, 65536, 65536, -32768, 32768, 32768});
  CHECK(log->get_timeseries("trainer/skipped_steps")["trainer/skipped_steps"] ==
        std::vector<double>{1});
}

void check_cached_logits(nn::Decoder& model, Device device, int64_t length) {
  const Tensor tokens = label_pattern({2, length}, 0, 50).to(device);
  const Tensor expected = model(tokens);
  const auto check = [&](const Tensor& logits, int64_t row, int64_t place) {
    CHECK(relative_error(logits, expected[{row, place}]) < 1e-5);
  };
  nn::KeyValueCache cache(2);
  check(model.next_logits(tokens[0].slice(0, 0, 1).unsqueeze(0), cache, 0)[0], 0, 0);
  model.next_logits(tokens[1].slice(0, 0, 2).unsqueeze(0), cache, 1);
  check(model.next_logits(tokens[1].slice(0, 2, 5).unsqueeze(0), cache, 1)[0], 1, 4);
  for (int64_t place = 5; place < length; ++place) {
    const Tensor logits =
        model.next_logits(stack({tokens[{0, place - 4}], tokens[{1, place}]}).unsqueeze(1), cache);
    check(logits[0], 0, place - 4);
    check(logits[1], 1, place);
  }
  cache.keep({0});
  check(model.next_logits(tokens[0].slice(0, length - 4).unsqueeze(0), cache)[0], 0, length - 1);
}

}  // namespace stretto::testing
