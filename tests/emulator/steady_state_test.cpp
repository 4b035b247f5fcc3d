#include "gpu/training.h"
#include "stretto/algorithms/alibi.h"
#include "stretto/algorithms/seq_length_warmup.h"
#include "stretto/emulator/emulator.h"
#include "testing/language.h"

// What a step asks of the device, counted.
namespace stretto::testing {
namespace {

using emulator::Activity;
using emulator::take_activity;

constexpr int64_t counted_steps = 4;

/// All that the last few steps of a fit do, with their loading and logging.
Activity steady_activity(TrainerOptions options) {
  const int64_t steps = options.max_duration.value_or(Time()).count();
  Activity activity;
  options.loggers.push_back(in_memory_logger());
  options.callbacks.push_back(on_event(Event::batch_end, [&](State& state, Logger&) {
    if (state.timestamp.batch == steps - counted_steps || state.timestamp.batch == steps)
      activity = take_activity();
  }));
  Trainer(options).fit();
  return activity;
}

int64_t graphs_captured(TrainerOptions options) {
  options.capture_graphs = true;
  take_activity();
  Trainer(std::move(options)).fit();
  return take_activity().graph_captures;
}

}  // namespace

TEST_CASE("a steady step allocates nothing and never waits") {
  for (const Precision precision : {Precision::fp32, Precision::amp_bf16, Precision::amp_fp16}) {
    for (const bool capture_graphs : {false, true}) {
      INFO(to_string(precision), capture_graphs);
      empty_cache(gpu);
      TrainerOptions options = small_resnet_run(gpu, "12ba", precision);
      options.train_dataloader = data::loader(small_images(8), {.batch_size = 4});
      options.capture_graphs = capture_graphs;
      options.compute_training_metrics = true;
      const Activity activity = steady_activity(options);
      CHECK(activity.allocations == 0);
      CHECK(activity.blocking_calls == 0);
      CHECK(activity.cudnn_plans == 0);
      CHECK(activity.graph_launches == (capture_graphs ? counted_steps : 0));
      // Beside a graph: making the batch, copying its two parts in, and copying two results out.
      CHECK((capture_graphs ? activity.kernel_launches == 5 * counted_steps
                            : activity.kernel_launches > 100 * counted_steps));
    }
  }
}

TEST_CASE("a step of BERT never waits, though its sizes depend on its tokens") {
  TrainerOptions options = small_bert_run("8ba", gpu);
  options.eval_dataloader = nullptr;
  options.algorithms = {algorithms::alibi(), algorithms::seq_length_warmup()};
  options.accumulate_train_batch_on_tokens = true;
  options.device_train_microbatch_size = 8;
  options.compute_training_metrics = true;
  CHECK(steady_activity(options).blocking_calls == 0);
}

TEST_CASE("BERT's batches, whatever their padding, share a few graphs") {
  TrainerOptions options = small_bert_run("12ba", gpu);
  options.eval_dataloader = nullptr;
  options.precision = Precision::amp_bf16;
  options.capture_graphs = true;
  const Activity activity = steady_activity(options);
  CHECK((activity.graph_launches == counted_steps && activity.graph_captures == 0));
  CHECK(activity.blocking_calls == 0);
}

TEST_CASE("by default, a long run has graphs and a longer one is autotuned") {
  const auto activity_in = [](const Time& duration, std::optional<bool> wanted, int64_t channels) {
    TrainerOptions options = tiny_run(duration);
    options.model = nn::classifier(
        nn::sequential({nn::conv2d({3, channels, 3}), nn::adaptive_avg_pool2d(1), nn::flatten()}));
    options.train_dataloader = data::loader(small_images(16, 4), {.batch_size = 4});
    options.eval_dataloader = nullptr;
    options.precision = Precision::amp_bf16;
    options.capture_graphs = options.autotune = wanted;
    options.callbacks = {on_event(Event::batch_end, [](State& state, Logger&) {
      if (state.timestamp.batch == 3) state.stop_training();
    })};
    take_activity();
    Trainer(options).fit();
    const Activity activity = take_activity();
    return std::pair(activity.graph_launches > 0, activity.cudnn_engines.size() > 1);
  };
  CHECK(activity_in("99ba", std::nullopt, 16) == std::pair(false, false));
  CHECK(activity_in("25ep", std::nullopt, 24) == std::pair(true, false));
  CHECK(activity_in("2000ba", std::nullopt, 32) == std::pair(true, true));
  CHECK(activity_in("2000ba", false, 40) == std::pair(false, false));
}

TEST_CASE("the counts do see a wait, and an allocation") {
  TrainerOptions options = tiny_run("6ba");
  options.eval_dataloader = nullptr;
  std::vector<Tensor> hoard;
  options.callbacks = {on_event(Event::after_loss, [&](State& state, Logger&) {
    state.loss.item();
    hoard.push_back(empty({int64_t{1} << 27}, {.device = gpu}));
  })};
  empty_cache(gpu);
  const Activity activity = steady_activity(options);
  CHECK((activity.blocking_calls == counted_steps && activity.allocations == counted_steps));
  hoard.clear();
  empty_cache(gpu);
}

TEST_CASE("pixels stay on the device, or else their copy overlaps the step before") {
  constexpr int64_t batch_bytes = int64_t{4} * 3 * 80 * 80 * 4;
  for (const bool keeps : {true, false}) {
    TrainerOptions options = tiny_run("16ba");
    options.eval_dataloader = nullptr;
    options.train_dataloader =
        data::loader(small_images(12, 80), {.batch_size = 4, .keep_on_device = keeps});
    const Activity activity = steady_activity(options);
    CHECK(activity.uploaded_bytes / counted_steps / batch_bytes == (keeps ? 0 : 1));
    CHECK(activity.overlapped_uploads == (keeps ? 0 : counted_steps));
    CHECK(activity.blocking_calls == 0);
    CHECK(activity.allocations == 0);
  }
}

TEST_CASE("each large part of a batch overlaps the step before") {
  const Tensor images = float_pattern({4, 3, 80, 80}, 0);
  const data::LoaderPtr loader = data::loader(data::tensors(images, images), {.batch_size = 4});
  for (int64_t epoch = 0; epoch < 3; ++epoch) {
    sum(ones({9}, {.device = gpu}));
    take_activity();
    loader->batch(epoch, 0, {}, gpu);
    CHECK(take_activity().overlapped_uploads == 2);
  }
}

TEST_CASE("a dataset that does not fit is sent batch by batch") {
  const Messages messages;
  ones({1}, {.device = gpu});
  const emulator::MachineScope machine(
      {.memory_bytes = memory_stats(gpu).reserved_bytes + 500'000});
  const data::LoaderPtr small = data::loader(small_images(1200, 8), {.batch_size = 4});
  CHECK(small->batch(0, 0, {}, gpu).inputs.to_vector() == small->batch(0, 0).inputs.to_vector());
  CHECK_MENTIONS(messages.text, "too large to keep on gpu:0");
}

TEST_CASE("each shape gets one graph, and the cache of them is bounded") {
  CHECK(graphs_captured(small_resnet_run(gpu, "4ep")) == 4);

  for (const auto& [shapes, captures] : {std::pair(8, 8), {9, 0}}) {
    TrainerOptions options = tiny_run("27ba");
    options.eval_dataloader = nullptr;
    options.callbacks = {on_event(Event::after_dataloader, [shapes = shapes](State& state,
                                                                             Logger&) {
      state.batch.inputs = pad(state.batch.inputs, {0, shapes - state.timestamp.batch % shapes});
    })};
    CHECK(graphs_captured(options) == captures);
  }
}

TEST_CASE("whatever has not allowed capture runs eagerly, and is named") {
  class Doubled : public nn::Linear {
   public:
    using Linear::Linear;
    Tensor forward(const Tensor& x) override { return Linear::forward(x) * 2; }
  };
  const auto with_head = [](const nn::ModulePtr& head) {
    TrainerOptions options = tiny_run("2ep");
    options.model =
        nn::classifier(nn::sequential({nn::adaptive_avg_pool2d(1), nn::flatten(), head}));
    return options;
  };
  const Messages messages;
  const auto head = std::make_shared<Doubled>(nn::LinearOptions{3, 10});
  CHECK(graphs_captured(with_head(head)) == 0);
  CHECK_MENTIONS(messages.text, "steps run eagerly", "the module '2'", "Doubled");
  head->allow_capture();
  CHECK(graphs_captured(with_head(head)) == 1);

  TrainerOptions options = tiny_run("2ep");
  int calls = 0;
  options.callbacks = {on_event(Event::after_backward, [&](State&, Logger&) { ++calls; })};
  CHECK((graphs_captured(options) == 0 && calls == 4));
  CHECK_MENTIONS(messages.text, "a CallbackOnEvent, which may run at after_backward", "uses()");
}

TEST_CASE("the optimizer's step is one launch, with unscaling and the finite check") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 8});
  model->to(gpu);
  const optim::OptimizerPtr optimizer = optim::adamw(model->parameters());
  optim::LossScaler scaler(gpu);
  optimizer->pack();
  for (const Tensor& parameter : model->parameters()) set_grad(parameter, ones_like(parameter));
  scaler.scale(ones({}, {.device = gpu}));
  take_activity();
  scaler.step(*optimizer);
  CHECK(take_activity().kernel_launches == 1);
}

TEST_CASE("a profiler sees the phases of a step, and the kernels in them") {
  take_activity();
  Trainer(tiny_run("1ba")).fit();
  const std::set<std::string> ranges = take_activity().ranges;
  for (const char* range : {"dataloader", "forward/matmul", "loss/cross_entropy", "backward/matmul",
                            "optimizer/optimizer_step", "evaluation/matmul"}) {
    CHECK_MESSAGE(ranges.contains(range), std::string(range));
  }
}

}  // namespace stretto::testing
