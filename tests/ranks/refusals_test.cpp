#include <fstream>

#include "stretto/recipes/recipe.h"
#include "stretto/runtime/ranks.h"
#include "testing/files.h"
#include "testing/ranks.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

/// What rank 0 is told when rank 1 alone makes that change.
std::string error_if_second(const std::function<void(TrainerOptions&)>& change) {
  const Strings errors = errors_on_threads(2, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = run_on(ranks, "2ba");
    options.callbacks = {on_event(Event::init, [](State&, Logger&) {})};
    if (ranks->rank() == 1) change(options);
    Trainer(options).fit();
  });
  CHECK(!errors[1].empty());
  return errors[0];
}

recipes::Recipe recipe_with(const std::string& keys, const CommunicatorPtr& ranks = nullptr) {
  return recipes::Recipe::parse(
      "model: resnet_cifar\ntrain_dataset: synthetic\nmax_duration: 1ba\n" + keys, "r.yaml",
      {.communicator = ranks});
}

}  // namespace

TEST_CASE("ranks with different models or settings are refused, with the difference") {
  CHECK_MENTIONS(
      error_if_second([](TrainerOptions& options) {
        options.model->children()[0].second->children().back().second.replace(nn::linear({16, 12}));
      }),
      "different models", "7.bias", "[10]", "[12]", "on rank 1");
  CHECK_MENTIONS(error_if_second([](TrainerOptions& options) { options.max_duration = "3ba"; }),
                 "max_duration is '2ba' on rank 0, and '3ba' on rank 1");
  CHECK_MENTIONS(error_if_second([](TrainerOptions& options) { options.grad_accum = "auto"; }),
                 "different settings");
}

TEST_CASE("an error on one rank reaches the others with its message") {
  for (const Event event :
       {Event::init, Event::after_forward, Event::eval_batch_end, Event::fit_end}) {
    CHECK_MENTIONS(error_if_second([&](TrainerOptions& options) {
                     options.callbacks = {on_event(
                         event, [](State&, Logger&) { throw std::runtime_error("a bad sector"); })};
                   }),
                   "rank 1: a bad sector");
  }
}

TEST_CASE("a metric that cannot be summed over ranks is refused before training") {
  struct Median : Metric {
    std::string name() const override { return "Median"; }
    void reset() override {}
    void update(const Tensor& /*outputs*/, const Batch& /*batch*/) override {}
    Tensor compute() const override { return {}; }
  };
  CHECK_MENTIONS(error_if_second([](TrainerOptions& options) {
                   options.metrics = {std::make_shared<Median>()};
                 }),
                 "'Median'", "totals()");
}

TEST_CASE("ranks with datasets of their own end an epoch when the shortest does") {
  on_threads(2, [](const CommunicatorPtr& ranks) {
    const int64_t count = ranks->rank() == 0 ? 6 : 4;
    TrainerOptions options = run_on(ranks, "1ep");
    options.train_dataloader = options.eval_dataloader = data::loader(
        data::tensors(float_pattern({count, 3, 6, 6}, count), label_pattern({count}, 1, 10)),
        {.batch_size = 2, .share = data::RankShare()});
    Trainer trainer(options);
    trainer.fit();
    CHECK(trainer.state().timestamp.sample == 8);
    CHECK(trainer.state().eval_timestamp.sample == 10);
  });
}

TEST_CASE("a collective with the wrong tensors says what is wrong") {
  on_threads(2, [](const CommunicatorPtr& ranks) {
    CHECK_FAILS(ranks->all_reduce(transpose(ones({2, 3}))), "all_reduce", "not contiguous");
    CHECK_FAILS(ranks->all_gather(ones({2}), ones({5})), "[2]", "[5]", "2 ranks");
    CHECK_FAILS(ranks->broadcast(ones({2}), 2), "no rank 2 among 2");
    CHECK_FAILS(ranks->all_reduce(ones({2}) > 0), "booleans");
  });
}

TEST_CASE("without a launcher nothing of MPI is loaded") {
  const Variable batch_script("SLURM_NTASKS", "8");
  Trainer(tiny_run("1ba")).fit();
  CHECK(launched_ranks()->world_size() == 1);
  std::ifstream libraries("/proc/self/maps");
  const std::string text(std::istreambuf_iterator<char>(libraries), {});
  CHECK_MENTIONS(text, "libc.so");
  CHECK(text.find("libmpi") == std::string::npos);
}

TEST_CASE("a recipe's batch is over all ranks, which must divide it") {
  on_threads(3, [](const CommunicatorPtr& ranks) {
    CHECK_REFUSED(recipe_with("train_batch_size: 128", ranks).for_training(), "r.yaml", "3 ranks",
                  "128", "126 or 129");
    CHECK_REFUSED(recipe_with("train_batch_size: 6\nval_dataset: synthetic\neval_batch_size: 10\n"
                              "eval_subset_num_batches: 2",
                              ranks)
                      .for_training(),
                  "3 ranks", "batch of 10", "subset");
    CHECK(recipe_with("train_batch_size: 6", ranks)
              .for_training()
              .train_dataloader->options()
              .batch_size == 2);
  });
}

TEST_CASE("DeepSpeed's keys become ours, from a mapping, a file or C++") {
  const TempDir directory;
  const std::string file = directory.write(
      "ds.json",
      "\xEF\xBB\xBF{\r\n \"zero_optimization\": {\"stage\": 2}, // as people write it\r\n"
      " \"fp16\": {\"enabled\": true, \"initial_scale_power\": 10, \"loss_scale\": 0},\r\n"
      " \"gradient_clipping\": 1.5, \"train_batch_size\": \"auto\",\r\n"
      " \"train_micro_batch_size_per_gpu\": 4, \"gradient_accumulation_steps\": 3}\r\n");
  on_threads(2, [&](const CommunicatorPtr& ranks) {
    const recipes::Recipe recipe = recipe_with("precision: fp16\ndeepspeed_config: " + file, ranks);
    for (const auto& [key, value] :
         std::map<std::string, std::string>{{"zero_stage", "2"},
                                            {"precision", "amp_fp16"},
                                            {"loss_scaler.init_scale", "1024"},
                                            {"grad_clip_norm", "1.5"},
                                            {"train_batch_size", "24"},
                                            {"device_train_microbatch_size", "4"},
                                            {"deepspeed_config", ""}})
      CHECK(recipe.get(key) == value);
    CHECK_REFUSED(recipe_with("train_batch_size: 12\ndeepspeed_config: " + file, ranks),
                  "3 steps of 4 samples on 2 ranks", "24, not 12");
  });
  CHECK(recipe_with("deepspeed_config: {bf16: {enabled: True}}").get("precision") == "amp_bf16");

  TrainerOptions options = tiny_run("1ba");
  options.deepspeed_config = R"({"fp16": {"enabled": true, "loss_scale": 32}})";
  CHECK(Trainer(options).state().loss_scaler->current_scale().item() == 32);
}

TEST_CASE("what we cannot take of DeepSpeed's is refused by name") {
  const auto config = [](const std::string& text) {
    return recipe_with("deepspeed_config: " + text);
  };
  CHECK_REFUSED(config("{optimizer: {type: Adam}}"), "r.yaml", "'optimizer' is not supported");
  CHECK_REFUSED(config("{zero_optimization: {stage: 1, cpu_offload: true}}"),
                "'zero_optimization.cpu_offload'");
  CHECK_REFUSED(config("{steps_per_print: 1, fp16: {hysteresis: 2}}"), "'steps_per_print'",
                "'fp16.hysteresis'");
  CHECK_REFUSED(config("{bf16: {enabled: false}}\nprecision: amp_bf16"), "disabled", "amp_bf16");
  CHECK_REFUSED(config("{gradient_clipping: 0}\ngrad_clip_norm: 1"), "is 0", "grad_clip_norm");
  CHECK_REFUSED(config("{zero_optimization: {stage: 4}}"), "zero_optimization.stage", "[0, 3]");
  CHECK_REFUSED(config("{fp16: {enabled: true}, bf16: {enabled: true}}"), "both");
  CHECK_REFUSED(config("{fp16: {enabled: true}}\nprecision: fp32"), "amp_fp16", "fp32");
  CHECK_REFUSED(config("{train_batch_size: 8}\ntrain_batch_size: 16"), "is 8", "16");
  CHECK_REFUSED(config("'{\"fp16\": }'"), "not JSON", "column");
  CHECK_REFUSED(config("missing.json"), "missing.json");
}

}  // namespace stretto::testing
