#include <atomic>

#include "stretto/distributed/sharding.h"
#include "stretto/nn/residual.h"
#include "stretto/recipes/recipe.h"
#include "stretto/runtime/devices.h"
#include "stretto/trainer/callbacks.h"
#include "testing/methods.h"
#include "testing/ranks.h"
#include "testing/resuming.h"

// What surrounds training at ZeRO's stage 3: memory, checkpoints, methods and settings.
namespace stretto::testing {
namespace {

/// Its layers are large enough to go to the disk while they are saved.
TrainerOptions wide_run(const CommunicatorPtr& ranks, int stage, int layers = 3) {
  const distributed::ShardedInit sharded(stage == 3 ? ranks : single_rank());
  seed_all(1);
  const auto network = nn::sequential({nn::linear({5, 128})});
  for (int i = 0; i < layers; ++i)
    network->append(nn::sequential({nn::relu(), nn::linear({128, 128})}));
  network->append(nn::linear({128, 2}));
  const nn::ModelPtr model = nn::classifier(network);
  model->to(DType::float64);
  const auto points = data::tensors(pattern({24, 5}, 0), label_pattern({24}, 1, 2));
  const data::LoaderPtr loader =
      data::loader(points, {.batch_size = 12 / ranks->world_size(), .num_workers = 0});
  return {.model = model,
          .train_dataloader = loader,
          .eval_dataloader = loader,
          .max_duration = "4ba",
          .optimizer = optim::adamw(model->parameters(), {.lr = 0.01, .eps = 1e-3}),
          .communicator = ranks,
          .seed = 2,
          .zero_stage = stage};
}

Tensor weights_after(int count, int stage, const std::function<void(TrainerOptions&)>& change) {
  Tensor weights;
  on_threads(count, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = wide_run(ranks, stage);
    change(options);
    Trainer trainer(options);
    trainer.fit();
    if (ranks->rank() == 0) weights = all_weights(*options.model);
  });
  return weights;
}

recipes::Recipe sharding_recipe(const std::string& text, const CommunicatorPtr& ranks) {
  return recipes::Recipe::parse("model: mnist_classifier\n" + text, "r.yaml",
                                {.communicator = ranks});
}

}  // namespace

TEST_CASE("four ranks at stage 3 never hold much more between them than one process does") {
  const auto peak_on = [](int count) {
    const TempDir directory;
    const int64_t before = memory_stats(Device::cpu()).allocated_bytes;
    std::atomic<int64_t> peak = 0;
    for (const char* duration : {"2ba", "3ba"}) {
      on_threads(count, [&](const CommunicatorPtr& hosts) {
        const auto look = [&] {
          if (hosts->rank() == 0)
            peak = std::max(peak.load(), memory_stats(Device::cpu()).allocated_bytes - before);
        };
        TrainerOptions options =
            wide_run(overheard(hosts, [&](const Collective&) { look(); }), 3, 60);
        options.max_duration = duration;
        options.callbacks = {on_event(Event::after_backward, [&](State&, Logger&) { look(); })};
        options.run_directory = directory.path();
        options.save_folder = "saved";
        options.autoresume = true;
        Trainer trainer(options);
        trainer.fit();
        trainer.save_weights("weights.safetensors");
      });
    }
    return static_cast<double>(peak);
  };
  constexpr double state_bytes = 4.0 * 8 * 60 * 128 * 129;
  CHECK(peak_on(1) > state_bytes);
  CHECK(peak_on(4) / 4 < 0.3 * state_bytes);
}

TEST_CASE("a run saved at stage 3 goes on at any world size and stage, and the other way round") {
  const TempDir directory;
  const auto saving = [&](const std::string& folder, const std::string& name,
                          int64_t replicas = 1) {
    return [&, folder, name, replicas](TrainerOptions& options) {
      options.save_folder = directory / folder;
      options.save_interval = "2ba";
      options.save_filename = name;
      if (replicas == 1) return;
      options.model = wide_run(single_rank(), 0).model;
      options.optimizer = optim::adamw(options.model->parameters(), {.lr = 0.01, .eps = 1e-3});
      options.zero_replicas = replicas;
    };
  };
  const auto from = [&](const std::string& file) {
    return [path = directory / file](TrainerOptions& options) { options.load_path = path; };
  };
  const Tensor unbroken = weights_after(3, 3, saving("parts", "ba{batch}-rank{rank}.safetensors"));
  CHECK(relative_error(weights_after(3, 3, from("parts/ba2-rank0.safetensors")), unbroken) == 0);
  for (const auto& [count, stage] : {std::pair(2, 3), {4, 2}, {1, 3}, {1, 0}})
    CHECK(relative_error(weights_after(count, stage, from("parts/ba2-rank0.safetensors")),
                         unbroken) < 1e-12);

  weights_after(2, 3, saving("gathered", "ba{batch}.safetensors.gz"));
  weights_after(4, 3, saving("replicas", "ba{batch}-rank{rank}.safetensors", 2));
  weights_after(2, 1, saving("stage1", "ba{batch}-rank{rank}.safetensors"));
  for (const char* file : {"gathered/ba2.safetensors.gz", "replicas/ba2-rank0.safetensors",
                           "stage1/ba2-rank0.safetensors"})
    CHECK_MESSAGE(relative_error(weights_after(3, 3, from(file)), unbroken) < 1e-12, file);

  fs::remove(directory / "parts/ba2-rank1.safetensors");
  for (const std::string& error : errors_on_threads(2, [&](const CommunicatorPtr& ranks) {
         TrainerOptions options = wide_run(ranks, 3);
         from("parts/ba2-rank0.safetensors")(options);
         Trainer{options};
       }))
    CHECK_MENTIONS(error, "is incomplete", "ba2-rank1");
}

TEST_CASE("a sharded run ends with its best weights") {
  const TempDir directory;

  const auto keeping_worst = [&](TrainerOptions& options) {
    options.save_best_metric = "CrossEntropy";
    options.save_best_comp = Comparison::greater;
    options.eval_interval = "1ba";
    options.save_folder = directory / std::to_string(options.zero_stage);
  };
  const Tensor expected = weights_after(1, 0, keeping_worst);
  CHECK(relative_error(weights_after(3, 3, keeping_worst), expected) < 1e-12);
  CHECK(relative_error(weights_after(1, 0, [](TrainerOptions&) {}), expected) > 1e-3);
}

TEST_CASE("every method gives its result of stage 0 at stage 3, or is refused before training") {
  for (const auto& method : active_options().items()) {
    INFO(method.key());
    std::array<Tensor, 2> weights;
    const Strings errors = errors_on_threads(2, [&](const CommunicatorPtr& ranks) {
      for (const int stage : {0, 3}) {
        TrainerOptions options = run_with_methods({active_method(method.key())}, "2ep");
        options.communicator = ranks;
        options.zero_stage = stage;
        // A fused chain rounds to 16 bits only at its ends, and at stage 3 it ends with each block.
        // A hook ends it there at stage 0 too.
        for (const auto& [name, module] : options.model->named_modules()) {
          if (options.precision != Precision::fp32 && dynamic_cast<nn::ResidualBlock*>(&*module))
            module->register_forward_hook([](auto&&...) {});
        }
        Trainer trainer(options);
        trainer.fit();
        if (ranks->rank() == 0) weights.at(stage / 3) = all_weights(*trainer.state().model);
      }
    });
    if (method.key() == "ema" || method.key() == "swa" || method.key() == "sam") {
      CHECK_MENTIONS(errors[0], "cannot be combined with zero_stage 3");
      continue;
    }
    REQUIRE(errors == Strings(2));
    CHECK(relative_error(weights[1], weights[0]) < 1e-5);
  }
}

TEST_CASE("ranks that disagree about a sharded model all end with the cause") {
  const auto errors_with = [](const std::function<TrainerOptions(const CommunicatorPtr&)>& make) {
    return errors_on_threads(2, [&](const CommunicatorPtr& ranks) { Trainer(make(ranks)).fit(); });
  };
  for (const std::string& error : errors_with(
           [](const CommunicatorPtr& ranks) { return wide_run(ranks, 3, 2 + ranks->rank()); }))
    CHECK_MENTIONS(error, "the same model");
  for (const std::string& error : errors_with([](const CommunicatorPtr& ranks) {
         TrainerOptions options = run_on(ranks, "1ba");
         options.zero_stage = 2 + ranks->rank();
         return options;
       }))
    CHECK_MENTIONS(error, "zero_stage");
  for (const std::string& error : errors_with([](const CommunicatorPtr& ranks) {
         TrainerOptions options = wide_run(ranks, 3);
         options.callbacks = {on_event(Event::batch_end, [](State& state, Logger&) {
           if (state.communicator->rank() == 0)
             fill_(state.model->parameters().front().detach(), 0);
         })};
         return options;
       }))
    CHECK_MENTIONS(error, "the same changes");
  CHECK_MENTIONS(
      errors_on_threads(
          3, [](const CommunicatorPtr& ranks) { distributed::ShardedInit(ranks, 2); })[0],
      "3 ranks cannot hold 2 replicas");
}

TEST_CASE("memory that runs out on one rank halves the microbatches of a sharded run") {
  const auto failing_once = [](Event event) {
    return [event](TrainerOptions& options) {
      options.device_train_microbatch_size = "auto";
      options.callbacks = {on_event(event, [has_failed = false](State& state, Logger&) mutable {
        if (state.communicator->rank() == 1 && state.timestamp.batch == 1 &&
            !std::exchange(has_failed, true))
          throw OutOfMemory("none left");
      })};
    };
  };
  const Tensor expected = weights_after(1, 0, [](TrainerOptions&) {});
  for (const Event event : {Event::before_forward, Event::before_backward, Event::after_backward})
    CHECK(relative_error(weights_after(3, 3, failing_once(event)), expected) < 1e-12);
}

TEST_CASE("Composer's fsdp_config and DeepSpeed's stage 3 become our keys") {
  on_threads(4, [](const CommunicatorPtr& ranks) {
    const auto keys_for = [&](const std::string& text) {
      const recipes::Recipe recipe = sharding_recipe(text, ranks);
      return Strings{recipe.get("zero_stage"), recipe.get("zero_replicas"),
                     recipe.get("activation_checkpointing")};
    };
    CHECK(keys_for("fsdp_config: {sharding_strategy: FULL_SHARD, mixed_precision: PURE, "
                   "activation_checkpointing: true, activation_checkpointing_reentrant: false, "
                   "activation_cpu_offload: false, limit_all_gathers: true}") ==
          Strings{"3", "1", "true"});
    CHECK(keys_for("parallelism_config: {fsdp: {sharding_strategy: HYBRID_SHARD}}") ==
          Strings{"3", "auto", "false"});
    CHECK(keys_for("fsdp_config: {data_parallel_shard_degree: 2}") == Strings{"3", "2", "false"});
    CHECK(keys_for("fsdp_config: {sharding_strategy: SHARD_GRAD_OP}") ==
          Strings{"2", "1", "false"});
    CHECK(keys_for("deepspeed_config: {zero_optimization: {stage: 3, overlap_comm: true, "
                   "stage3_max_live_parameters: 1e9}}") == Strings{"3", "1", "false"});
    CHECK_REFUSED(keys_for("fsdp_config: {cpu_offload: true}"), "'cpu_offload' is not supported");
    CHECK_REFUSED(keys_for("fsdp_config: {data_parallel_shard_degree: 3}"), "4 ranks", "3 shards");
    CHECK_REFUSED(keys_for("fsdp_config: {}\nzero_stage: 1"), "zero_stage: 3", "is 1");
    CHECK_REFUSED(keys_for("parallelism_config: {tp: {tensor_parallel_degree: 2}}"), "only fsdp");
  });
}

}  // namespace stretto::testing
