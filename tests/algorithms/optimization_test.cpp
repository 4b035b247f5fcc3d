#include "stretto/algorithms/all.h"
#include "stretto/nn/weights.h"
#include "testing/methods.h"
#include "testing/resuming.h"

namespace stretto::testing {

using namespace algorithms;

TEST_CASE("SAM's function takes the trainer's step") {
  TrainerOptions options = tiny_run("1ba");
  options.algorithms = {sam({.rho = 0.5})};
  Trainer(options).fit();

  const nn::ModelPtr model = tiny_run("1ba").model;
  const auto optimizer = optim::decoupled_sgdw(model->parameters());
  const Batch batch = tiny_loader()->batch(0, 0);
  const Tensor before = all_weights(*model);
  int passes = 0;
  const auto backward = [&] {
    if (++passes == 2) throw Error("the second pass fails");
    model->loss(model->forward_batch(batch), batch).backward();
  };
  CHECK_FAILS(compute_sam_gradients(*optimizer, backward), "second pass");
  CHECK(relative_error(all_weights(*model), before) == 0);
  compute_sam_gradients(*optimizer, backward, {.rho = 0.5});
  optimizer->step();
  CHECK(relative_error(all_weights(*model), all_weights(*options.model)) == 0);
}

TEST_CASE("an overflow in either of SAM's passes skips the step, whatever clips the gradients") {
  for (const int64_t pass : {0, 1}) {
    for (const auto type : {ClippingType::norm, ClippingType::value, ClippingType::adaptive}) {
      TrainerOptions options = run_with_methods({sam(), gradient_clipping({type})}, "1ba");
      options.precision = Precision::amp_fp16;
      options.loss_scaler = {.init_scale = 4};
      options.callbacks = {on_event(Event::after_backward, [&](State& state, Logger&) {
        if (state.gradient_pass == pass) fill_(state.model->parameters().back().grad(), INFINITY);
      })};
      const Tensor before = clone(options.model->parameters().at(2));
      Trainer trainer(options);
      trainer.fit();
      CHECK(trainer.state().loss_scaler->skipped_steps().item() == 1);
      CHECK(relative_error(options.model->parameters().at(2), before) == 0);
      CHECK(all(isfinite(all_weights(*options.model))).item<bool>());
    }
  }
}

TEST_CASE("the step after one that overflowed in SAM's first pass is taken") {
  TrainerOptions options = tiny_run("2ba");
  options.algorithms = {sam()};
  options.precision = Precision::amp_fp16;
  options.loss_scaler = {.init_scale = 4};
  options.callbacks = {on_event(Event::after_backward, [](State& state, Logger&) {
    if (state.timestamp.batch + state.gradient_pass == 0)
      fill_(state.model->parameters().back().grad(), INFINITY);
  })};
  Trainer trainer(options);
  trainer.fit();
  CHECK(trainer.state().loss_scaler->skipped_steps().item() == 1);
}

TEST_CASE("memory that runs out in SAM's second pass leaves no trace of the ascent") {
  const auto weights_after = [](bool runs_out) {
    TrainerOptions options = run_with_methods({sam({.rho = 0.5})}, "2ba");
    options.device_train_microbatch_size = runs_out ? CountOrAuto("auto") : CountOrAuto(4);
    options.callbacks = {on_event(Event::after_forward, [](State& state, Logger&) {
      if (state.gradient_pass == 1 && state.batch.size() > 4) throw OutOfMemory("no room");
    })};
    Trainer(options).fit();
    return all_weights(*options.model);
  };
  CHECK(relative_error(weights_after(true), weights_after(false)) == 0);
}

TEST_CASE("a failure in SAM's last pass leaves the weights where they were, however many passes") {
  TrainerOptions options = tiny_run("2ba");
  options.algorithms = {sam({.rho = 0.5})};
  Tensor before;
  options.callbacks = {on_event(Event::batch_start,
                                [&](State& state, Logger&) { before = all_weights(*state.model); }),
                       on_event(Event::before_train_batch, [](State& state, Logger&) {
                         state.gradient_passes = 3;
                         if (state.timestamp.batch == 1 && state.gradient_pass == 2)
                           throw Error("no more");
                       })};
  CHECK_FAILS(Trainer(options).fit(), "no more");
  CHECK(relative_error(all_weights(*options.model), before) == 0);
  TrainerOptions two_passes = tiny_run("1ba");
  two_passes.algorithms = options.algorithms;
  Trainer(two_passes).fit();
  CHECK(relative_error(all_weights(*two_passes.model), before) == 0);
}

TEST_CASE("the last score is that of the final average, also if the last batch was evaluated") {
  for (const AlgorithmPtr& method :
       {swa({.swa_start = "0dur", .update_interval = "1ep"}), ema({.half_life = "1ep"})}) {
    TrainerOptions options = run_with_methods({method}, "3ep");
    options.eval_interval = "3ba";
    Trainer trainer(options);
    for (const bool resets : {false, true}) {
      const Messages messages;
      trainer.fit({.reset_time = resets});
      const MetricValues reported = trainer.state().eval_metrics.at("eval");
      CHECK(trainer.eval() == reported);
      if (method->name() == "SWA") CHECK_MENTIONS(messages.text, "mean of 3 sets");
    }
  }
  const Messages messages;
  Trainer(run_with_methods({swa({"1ep", "5ep"})}, "2ep")).fit();
  Trainer(run_with_methods({swa({.update_interval = "1ep"})}, "2ba")).fit();
  Trainer(run_with_methods({ema({.half_life = "3ba", .warmup = false})}, "2ep")).fit();
  CHECK_MENTIONS(messages.text, "ended before swa_end", "no update after swa_start",
                 "still be 25%");
}

TEST_CASE("layer freezing follows a run that is lengthened, and thaws only what it froze") {
  TrainerOptions options = run_with_methods({layer_freezing()}, "4ep");
  const auto frozen = [&] {
    return std::ranges::count(options.model->parameters(), false, &Tensor::requires_grad);
  };
  Integers counts;
  options.callbacks = {
      on_event(Event::epoch_start, [&](State&, Logger&) { counts.push_back(frozen()); })};
  Trainer trainer(options);
  trainer.fit();
  CHECK(frozen() == 1);  // The stem's filters.
  trainer.fit({.duration = "4ep"});
  CHECK(
      (counts.at(2) == 1 && counts.at(3) > 10 && counts.at(4) == 1 && counts.at(7) > counts.at(3)));
}

TEST_CASE("EMA's average is what is evaluated and saved, and the function gives the same") {
  const TempDir directory;
  TrainerOptions options = tiny_run("5ba");
  const nn::ModelPtr average = tiny_run("1ba").model;
  options.algorithms = {ema({.smoothing = 0.75, .warmup = false})};
  options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
    compute_ema(*state.model, *average, state.timestamp.batch == 1 ? 0 : 0.75);
  })};
  Trainer trainer(options);
  trainer.fit();
  CHECK(relative_error(all_weights(*options.model), all_weights(*average)) > 1e-3);
  CHECK(trainer.eval() == Trainer({.model = average, .eval_dataloader = tiny_loader()}).eval());
  trainer.save_checkpoint(directory / "checkpoint");
  const nn::ModelPtr saved = tiny_run("1ba").model;
  nn::load_weights(*saved, directory / "checkpoint", {.strict = false});
  CHECK(relative_error(all_weights(*saved), all_weights(*average)) == 0);

  CHECK_REFUSED(ema({"10ba", 0.9}), "not both");
  CHECK_REFUSED(ema({.half_life = "1ep", .update_interval = "5ba"}), "same unit");
  CHECK_REFUSED(compute_ema(*network_for_methods(), *average), "the average has no");
}

TEST_CASE("EMA saves the average of a shared weight under each of its names") {
  const TempDir directory;
  const auto layer = nn::linear({3, 3});
  TrainerOptions options = tiny_run("3ba");
  options.model = nn::classifier(nn::sequential(
      {nn::adaptive_avg_pool2d(1), nn::flatten(), layer, layer, nn::linear({3, 10})}));
  options.algorithms = {ema()};
  Trainer trainer(options);
  trainer.fit();
  trainer.save_weights(directory / "weights");
  const StateDict saved = load_safetensors(directory / "weights").tensors;
  CHECK(relative_error(saved.at("2.weight"), saved.at("3.weight")) == 0);
  CHECK(relative_error(saved.at("2.weight"), layer->weight()) > 0);
}

TEST_CASE("SWA ends with the mean even within an epoch, and the function gives the same") {
  TrainerOptions options = run_with_methods(
      {swa({.swa_start = "0dur", .update_interval = "1ep", .refresh_batch_norm = false})}, "8ba");
  const nn::ModelPtr mean = network_for_methods(true);
  options.callbacks = {on_event(Event::epoch_end, [&](State& state, Logger&) {
    compute_swa(*state.model, *mean, state.timestamp.epoch - 1);
  })};
  const Messages messages;
  Trainer(options).fit();
  CHECK(relative_error(all_weights(*options.model), all_weights(*mean)) == 0);
  CHECK_MENTIONS(messages.text, "mean of 2 sets");
  CHECK_REFUSED(swa({.swa_start = "3ep"}), "same unit");
  CHECK_REFUSED(swa({.swa_lr = 0.1}), "schedule_swa_lr");
}

TEST_CASE("selective backprop favours high losses, and keeps the parts of a sample together") {
  const nn::ModelPtr model = nn::classifier(nn::flatten());
  const Tensor badness = arange(1000, {DType::float32});
  const Batch batch{stack({zeros_like(badness), badness / 100}, 1),
                    zeros({1000}, {DType::int64}),
                    {{"badness", badness}}};
  seed_all(0);
  const Batch chosen = select_using_loss(*model, batch, {.keep = 0.1});
  CHECK((chosen.size() == 100 && mean(chosen.extras.at("badness")).item() > 840));
  CHECK(relative_error(select(chosen.inputs, 1, 1), chosen.extras.at("badness") / 100) == 0);
  CHECK(select_using_loss(*model, batch, {.keep = 1e-9}).size() == 1);
}

TEST_CASE("a method in the loader comes before normalization, once, and spares evaluation") {
  TrainerOptions options = run_with_methods({randaugment({.depth = 3})}, "1ba");
  const Tensor pixels = to(pattern({4, 3, 6, 8}, 0, 0, 256), DType::uint8);
  const data::DatasetPtr bytes = data::tensors(pixels, label_pattern({4}, 1, 10));
  const data::Transform normalize = data::normalize({0.5}, {0.3});
  const data::Transform augment = [](const Tensor& image, Generator& random) {
    return randaugment_image(image, random, {.depth = 3});
  };
  const auto epoch_of = [&](const std::vector<data::Transform>& steps, int64_t epoch) {
    return data::loader(data::transformed(bytes, steps), {.batch_size = 4, .seed = 5})
        ->batch(epoch, 0)
        .inputs;
  };
  for (const data::DatasetPtr& dataset :
       {data::transformed(data::transformed(bytes, {normalize}), {}),
        data::byte_images(pixels, label_pattern({4}, 1, 10), {.mean = {0.5}, .std = {0.3}})}) {
    options.train_dataloader = options.eval_dataloader = data::loader(dataset, {.batch_size = 4});
    options.callbacks = {
        on_event(Event::batch_start,
                 [&](State& state, Logger&) {
                   CHECK(relative_error(state.batch.inputs, epoch_of({augment, normalize},
                                                                     state.timestamp.epoch)) == 0);
                 }),
        on_event(Event::eval_batch_start, [&](State& state, Logger&) {
          CHECK(relative_error(state.batch.inputs, epoch_of({normalize}, 0)) == 0);
        })};
    Trainer trainer(options);
    trainer.fit();
    trainer.fit({.duration = "1ba"});
  }
  options.train_dataloader = tiny_loader();
  CHECK_REFUSED(Trainer(options), "randaugment works on 8-bit images");
}

TEST_CASE("the batch methods check their input") {
  const Batch batch{zeros({2, 3, 8, 8}), zeros({2}, {DType::int64})};
  CHECK(cutmix_batch(batch, {.length = 0}).share.item() == 0);
  CHECK(sum(cutout_batch({ones({1, 1, 8, 8})}, {.length = 16}).inputs).item() == 0);
  CHECK(mixup_batch(batch, {.alpha = 0}).share.item() == 0);
  CHECK_REFUSED(cutmix_batch(batch, {.bbox = {{0, 0, 9, 2}}}), "bbox");
  CHECK_REFUSED(colout_batch(batch, {.resize_target = ResizeTarget::yes}), "resize_target");
  CHECK_REFUSED(colout({.p_row = 1}), "p_row");
  CHECK_FAILS(cutout_batch({zeros({2, 8})}), "[N, C, H, W]", "[2, 8]");
  CHECK_FAILS(mixup_batch(batch, {.indices = arange(3)}), "2 samples", "[3]");
}

}  // namespace stretto::testing
