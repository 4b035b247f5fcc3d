#include "stretto/algorithms/all.h"
#include "stretto/nn/weights.h"
#include "testing/files.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {

using namespace algorithms;

namespace {

/// Twenty batches an epoch, of images 16 wide.
TrainerOptions short_run(const AlgorithmPtr& method, const Time& length, int64_t batches = 20) {
  TrainerOptions options = tiny_run(length);
  options.model =
      nn::classifier(nn::sequential({nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({3, 6}),
                                     nn::batch_norm({6}), nn::linear({6, 10})}));
  fill_with_patterns(*options.model);
  options.train_dataloader = data::loader(data::tensors(float_pattern({8 * batches, 3, 16, 16}, 0),
                                                        label_pattern({8 * batches}, 1, 10)),
                                          {.batch_size = 8, .num_workers = 0});
  options.algorithms = {method};
  options.seed = 1;
  return options;
}

}  // namespace

TEST_CASE("progressive resizing ends at full size, however few the epochs or batches") {
  const auto widths = [](const Time& length, int64_t batches) {
    return observe_fit(short_run(progressive_resizing(), length, batches), Event::batch_start,
                       [](State& state) { return state.batch.inputs.size(3); });
  };
  CHECK(widths("3ep", 20) == widths("60ba", 20));
  CHECK(widths("1ep", 10) == Integers{8, 8, 8, 8, 8, 8, 12, 12, 16, 16});
  CHECK(widths("3ep", 1) == Integers{8, 8, 16});
}

TEST_CASE("selective backprop, layer freezing and a drop rate's warm-up act within one epoch") {
  const Integers sizes = observe_fit(short_run(selective_backprop(), "1ep"), Event::batch_start,
                                     [](State& state) { return state.batch.size(); });
  CHECK(Integers(sizes.begin() + 9, sizes.begin() + 13) == Integers{8, 4, 8, 4});
  const auto frozen =
      observe_fit(short_run(layer_freezing(), "1ep"), Event::batch_start, [](State& state) {
        return std::ranges::count(state.model->parameters(), false, &Tensor::requires_grad);
      });
  CHECK((frozen.at(15) == 0 && frozen.at(16) == 2));

  const auto weights = [](const Time& length) {
    TrainerOptions options =
        run_with_methods({stochastic_depth({.drop_rate = 1, .drop_warmup = "0.3dur"})}, length);
    options.scheduler = {};
    Trainer(options).fit();
    return all_weights(*options.model);
  };
  CHECK(relative_error(weights("1ep"), weights("3ba")) == 0);
}

TEST_CASE("EMA's decay warms up, and predictions use the average") {
  TrainerOptions options = short_run(ema(), "1ep");
  const nn::ModelPtr average = short_run(nullptr, "1ep").model;
  options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
    const auto batch = static_cast<double>(state.timestamp.batch);
    compute_ema(*state.model, *average, batch == 1 ? 0 : batch / (batch + 9));
  })};
  Trainer trainer(options);
  trainer.fit();
  const Tensor trained = all_weights(*options.model);
  Trainer expected({.model = average, .eval_dataloader = tiny_loader()});
  CHECK(trainer.eval() == expected.eval());
  CHECK(relative_error(trainer.predict({.dataloader = tiny_loader()}).at(0),
                       expected.predict({.dataloader = tiny_loader()}).at(0)) == 0);
  CHECK(relative_error(all_weights(*options.model), trained) == 0);
}

TEST_CASE("SWA averages several sets in three epochs, and fits the batch norms to their mean") {
  const Messages messages;
  Trainer(short_run(swa(), "3ep")).fit();
  CHECK_MENTIONS(messages.text, "mean of 10 sets");

  // With one batch an epoch, the right statistics are that batch's.
  const TrainerOptions options = short_run(swa({.swa_start = "0dur"}), "5ep", 1);
  Trainer(options).fit();
  const StateDict saved = options.model->state_dict();
  const Tensor pooled = mean(options.train_dataloader->batch(0, 0).inputs, {2, 3});
  const Tensor features = linear(pooled, saved.at("2.weight"), saved.at("2.bias"));
  CHECK(relative_error(saved.at("3.running_mean"), mean(features, 0)) < 0.02);
}

TEST_CASE("the sequence length warm-up ends at the data's length") {
  State state{.max_duration = "100ba"};
  struct Silent : Logger {
    void log_hyperparameters(const std::map<std::string, std::string>& /*values*/) override {}
    void add_metrics(const std::map<std::string, LateScalar>& /*metrics*/,
                     std::optional<LogLevel> /*level*/) override {}
  } logger;
  const auto length_at = [&](int64_t batch, int64_t width) {
    state.timestamp.batch = batch;
    state.batch = {zeros({2, width}, {DType::int64})};
    seq_length_warmup()->apply(Event::after_dataloader, state, logger);
    return state.batch.inputs.size(1);
  };
  CHECK(Integers{length_at(0, 2050), length_at(15, 2050), length_at(30, 2050), length_at(0, 5)} ==
        Integers{8, 1024, 2050, 5});
}

TEST_CASE("a checkpoint from before the defaults changed goes on with Composer's, however often") {
  for (const std::string name :
       {"ema", "layer_freezing", "progressive_resizing", "selective_backprop", "swa"}) {
    INFO(name);
    const TempDir directory;
    const auto result_of = [&](const AlgorithmPtr& method, const std::string& from, int steps) {
      TrainerOptions options = short_run(method, "3ep", 5);
      if (!from.empty()) options.load_path = directory / from;
      if (from == "next")  // As such a checkpoint lacks it.
        options.load_ignore_keys = {"algorithms/*/has_composers_defaults"};
      Trainer trainer(options);
      while (steps-- > 0 && trainer.step()) {
      }
      trainer.save_checkpoint(directory / (from + "next"));
      return load_safetensors(directory / (from + "next"));
    };
    const auto weights_of = [&](const AlgorithmPtr& method, const std::string& from) {
      return result_of(method, from, 99).tensors.at("2.weight").to_vector();
    };
    const Floats expected = weights_of(composers_method(name, json::object()), "");
    CHECK(weights_of(make_method(name, json::object()), "") != expected);

    result_of(composers_method(name, json::object()), "", 2);
    result_of(make_method(name, json::object()), "next", 2);
    CHECK(weights_of(make_method(name, json::object()), "nextnext") == expected);
  }
}

}  // namespace stretto::testing
