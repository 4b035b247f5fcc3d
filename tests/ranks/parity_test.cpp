#include "stretto/optim/optimizer.h"
#include "stretto/runtime/ranks.h"
#include "stretto/trainer/callbacks.h"
#include "testing/methods.h"
#include "testing/ranks.h"
#include "testing/training.h"

// These run on threads, and launcher_test.cpp runs them again under mpirun.
namespace stretto::testing {
namespace {

using Change = std::function<void(TrainerOptions&)>;

constexpr std::array strategies{DdpSyncStrategy::single_auto_sync, DdpSyncStrategy::multi_auto_sync,
                                DdpSyncStrategy::forced_sync};

/// Microbatches would each have their own statistics.
void freeze_norms(TrainerOptions& options) {
  options.callbacks.push_back(
      on_event(Event::fit_start, [](State& state, Logger&) { state.model->eval(); }));
}

/// In float64, against one process.
void check_parity(int count, const Change& change, double tolerance = 1e-10) {
  on_ranks(count, [&](const CommunicatorPtr& ranks) {
    TrainerOptions together = run_on(ranks, "5ba", DType::float64);
    change(together);
    const Doubles losses = losses_of(together);
    CHECK(matches_first_rank(*together.model, *ranks));
    if (ranks->rank() != 0) return;
    TrainerOptions alone = run_on(single_rank(), "5ba", DType::float64);
    change(alone);
    CHECK(relative_error(tensor(losses), tensor(losses_of(alone))) <= tolerance);
    CHECK(relative_error(all_weights(*together.model), all_weights(*alone.model)) <= tolerance);
  });
}

}  // namespace

TEST_CASE("collectives give every rank what it is due") {
  check_collectives(*single_rank(), Device::cpu());
  for (const int count : {2, 3, 4})
    on_ranks(count, [](const CommunicatorPtr& ranks) { check_collectives(*ranks, Device::cpu()); });
}

TEST_CASE("ranks match one process, with each strategy and at each stage") {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Doubles expected = losses_of(run_on(single_rank(), "10ba", dtype));
    const auto check_on = [&](const CommunicatorPtr& ranks, DdpSyncStrategy strategy, int stage) {
      TrainerOptions options = run_on(ranks, "10ba", dtype);
      options.ddp_sync_strategy = strategy;
      options.zero_stage = stage;
      const Doubles losses = losses_of(options);
      CHECK(matches_first_rank(*options.model, *ranks));
      CHECK(losses.size() == (ranks->rank() == 0 ? 10 : 0));
      for (size_t i = 0; i < losses.size(); ++i) {
        const double tolerance = dtype == DType::float64 ? 1e-8
                                 : i == 0                ? 1e-5
                                                         : 1e-2 * expected[i];
        CHECK(std::abs(losses[i] - expected[i]) <= tolerance);
      }
    };
    for (const int count : {2, 3, 4}) {
      on_ranks(count, [&](const CommunicatorPtr& ranks) {
        for (const DdpSyncStrategy strategy : strategies) {
          for (const int stage : {0, 1, 2}) check_on(ranks, strategy, stage);
        }
      });
    }
  }
}

TEST_CASE("microbatches add up to the global mean, also where ranks have different numbers") {
  for (const DdpSyncStrategy strategy : strategies) {
    for (const int stage : {0, 2}) {
      check_parity(2, [&](TrainerOptions& options) {
        data::LoaderOptions loading = options.train_dataloader->options();
        loading.batch_size =
            14 / options.communicator->world_size();  // The last batch has 5 and 4.
        options.train_dataloader = data::loader(options.train_dataloader->dataset(), loading);
        freeze_norms(options);
        options.device_train_microbatch_size = 4;
        options.ddp_sync_strategy = strategy;
        options.zero_stage = stage;
      });
    }
  }
}

TEST_CASE("shards give every update rule, and every clipping, its unsharded result") {
  for (const int stage : {1, 2}) {
    check_parity(3, [&](TrainerOptions& options) {
      std::vector<optim::ParameterGroup> groups{
          {.rule = optim::MuonOptions{.lr = 0.02, .in_bfloat16 = false}},
          {.rule = optim::AdamwOptions{.lr = 0.01, .eps = 1e-3, .amsgrad = true}}};
      for (const Tensor& parameter : options.model->parameters())
        groups[parameter.dim() == 4 && parameter.size(0) == 8 ? 0 : 1].parameters.push_back(
            parameter);
      options.optimizer = optim::optimizer(groups);
      options.grad_clip_norm = 0.5;
      options.zero_stage = stage;
    });
  }
  for (const char* type : {"value", "adaptive"}) {
    check_parity(2, [&](TrainerOptions& options) {
      options.algorithms = {make_method("gradient_clipping",
                                        {{"clipping_type", type}, {"clipping_threshold", 0.01}})};
      options.zero_stage = 2;
    });
  }
}

TEST_CASE("gradients sent in bfloat16 are rounded, but alike on all ranks") {
  for (const int stage : {0, 2}) {
    on_ranks(3, [&](const CommunicatorPtr& ranks) {
      const auto step_taken = [&](bool in_bf16) {
        TrainerOptions options = run_on(ranks, "1ba");
        options.zero_stage = stage;
        options.ddp_reduce_in_bf16 = in_bf16;
        Trainer trainer(options);
        const Tensor before = clone(options.model->parameters().front().detach());
        trainer.fit();
        CHECK(matches_first_rank(*options.model, *ranks));
        return options.model->parameters().front().detach() - before;
      };
      const Tensor exact = step_taken(false);
      const double error = relative_error(step_taken(true), exact);
      CHECK((error > 1e-4 && error < 0x1p-6));
    });
  }
}

TEST_CASE("after every method, all ranks have the same bits") {
  int turn = 0;
  for (const auto& method : active_options().items()) {
    // Each leaves some parameters without a gradient, or handles the gradients itself.
    const bool is_delicate = method.key() == "sam" || method.key() == "stochastic_depth" ||
                             method.key() == "layer_freezing" || method.key() == "whitening";
    for (int trial = 0; trial < (is_delicate ? 6 : 1); ++trial, ++turn) {
      on_ranks(2, [&](const CommunicatorPtr& ranks) {
        TrainerOptions options = run_with_methods({active_method(method.key())}, "2ep");
        options.communicator = ranks;
        options.zero_stage = turn % 3;
        options.sync_batch_norm = turn % 2 == 1;
        options.ddp_bucket_mib = 0.002;
        const Tensor before = all_weights(*options.model);
        Trainer(options).fit();
        CHECK_MESSAGE(matches_first_rank(*options.model, *ranks), method.key());
        const Tensor after = all_weights(*options.model);
        const bool has_learnt =
            after.shape() != before.shape() || relative_error(after, before) > 0;
        CHECK_MESSAGE(has_learnt == (method.key() != "no_op_model"), method.key());
      });
    }
  }
}

TEST_CASE("evaluation counts each sample once, also when a rank gets none") {
  for (const int64_t samples : {2, 14}) {
    const auto evaluated = [&](const CommunicatorPtr& ranks) {
      TrainerOptions options = run_on(ranks, "1ba", DType::float64);
      options.metrics = {metrics::accuracy(), metrics::cross_entropy(),
                         metrics::confusion_matrix()};
      const auto images =
          data::tensors(pattern({samples, 3, 6, 6}, 4), label_pattern({samples}, 2, 10));
      Trainer trainer(options);
      trainer.eval({.dataloader = data::loader(images, {.batch_size = 2})});
      return trainer.state();
    };
    const State alone = evaluated(single_rank());
    for (const int count : {3, 4}) {
      on_ranks(count, [&](const CommunicatorPtr& ranks) {
        const State state = evaluated(ranks);
        CHECK(state.eval_timestamp.sample == samples);
        CHECK(state.eval_metric("Accuracy") == alone.eval_metric("Accuracy"));
        CHECK(std::abs(state.eval_metric("CrossEntropy") - alone.eval_metric("CrossEntropy")) <
              1e-12);
        CHECK(state.eval_table("ConfusionMatrix").to_vector() ==
              alone.eval_table("ConfusionMatrix").to_vector());
      });
    }
  }
}

TEST_CASE("counters, training metrics and monitors are those of one process") {
  const auto log_of = [](const CommunicatorPtr& ranks, int stage) {
    TrainerOptions options = run_on(ranks, "5ba", DType::float64);
    const auto log = in_memory_logger();
    options.optimizer = optim::adam(options.model->parameters(), {.eps = 1e-3});
    options.callbacks = {callbacks::optimizer_monitor({.batch_log_interval = 1})};
    options.loggers = {log};
    options.compute_training_metrics = true;
    options.zero_stage = stage;
    Trainer(options).fit();
    return log->records();
  };
  const std::vector<LogRecord> expected = log_of(single_rank(), 0);
  for (const int stage : {2, 3}) {
    on_ranks(4, [&](const CommunicatorPtr& ranks) {
      const std::vector<LogRecord> records = log_of(ranks, stage);
      CHECK(records.size() == (ranks->rank() == 0 ? expected.size() : 0));
      for (size_t i = 0; i < std::min(records.size(), expected.size()); ++i) {
        for (const auto& [key, value] : expected[i].values) {
          if (key != "trainer/device_train_microbatch_size")
            CHECK_MESSAGE(std::abs(records[i].values.at(key) - value) < 1e-8, key);
        }
      }
    });
  }
}

TEST_CASE("an overflow on one rank skips the step on all, even one with nothing to update") {
  for (const int stage : {0, 1, 2, 3}) {
    on_ranks(4, [&](const CommunicatorPtr& ranks) {
      TrainerOptions options = run_on(ranks, "3ba");
      const std::vector<Tensor> parameters = options.model->parameters();
      for (size_t i = 0; i + 2 < parameters.size(); ++i) parameters[i].set_requires_grad(false);
      options.precision = Precision::amp_fp16;
      options.loss_scaler = {.init_scale = 8};
      options.zero_stage = stage;
      options.callbacks = {on_event(Event::after_loss, [&](State& state, Logger&) {
        const Tensor overflow = tensor({INFINITY}, {});
        if (ranks->rank() == 1 && state.timestamp.batch == 1) {
          state.loss =
              record("overflow", {state.loss}, state.loss,
                     [=](const Tensor&, const BackwardContext&) { return Gradients{overflow}; });
        }
      })};
      Trainer trainer(options);
      trainer.fit();
      CHECK(trainer.state().loss_scaler->skipped_steps().item() == 1);
      CHECK(trainer.state().loss_scaler->current_scale().item() == 4);
      CHECK(matches_first_rank(*options.model, *ranks));
    });
  }
}

TEST_CASE("memory that runs out on one rank halves the microbatches of all") {
  for (const bool in_backward : {false, true}) {
    on_ranks(2, [&](const CommunicatorPtr& ranks) {
      const auto trained = [&](const CountOrAuto& size) {
        TrainerOptions options = run_on(ranks, "4ba");
        options.eval_dataloader = nullptr;
        options.device_train_microbatch_size = size;
        // Half-way through the model, so that pooled statistics and buckets are under way.
        const nn::Child block = options.model->children()[0].second->children()[3].second;
        struct Cramped : nn::Module {
          std::function<Tensor(const Tensor&)> work;
          Tensor forward(const Tensor& x) override { return work(x); }
        };
        const auto cramped = std::make_shared<Cramped>();
        cramped->work = [&](const Tensor& x) {
          const auto claim = [is_short = ranks->rank() == 1 && x.size(0) > 3] {
            if (is_short) throw OutOfMemory("no room");
          };
          if (!in_backward) claim();
          return record("cramped", {x}, x, [=](const Tensor& grad, const BackwardContext&) {
            claim();
            return Gradients{grad};
          });
        };
        block.replace(nn::sequential({block.get(), cramped}));
        Trainer trainer(options);
        trainer.fit();
        CHECK(trainer.state().device_train_microbatch_size == 3);
        return all_weights(*options.model).to_vector<double>();
      };
      const Doubles expected = trained(3);
      CHECK(trained("auto") == expected);
    });
  }
}

TEST_CASE("a named loss that only some ranks have counts as zero on the others") {
  struct Auxiliary : nn::MultiLossModel {
    explicit Auxiliary(bool has_more) : has_more(has_more) {}
    Tensor forward(const Tensor& x) override { return x * weight; }
    std::map<std::string, Tensor> losses(const Tensor& outputs, const Batch& /*batch*/) override {
      std::map<std::string, Tensor> parts{{"main", mean(outputs)}};
      if (has_more) parts["extra"] = weight * 6;
      return parts;
    }
    bool has_more;
    Tensor weight = add_parameter("weight", ones({}));
  };
  on_ranks(3, [](const CommunicatorPtr& ranks) {
    const auto log = in_memory_logger();
    Trainer({.model = std::make_shared<Auxiliary>(ranks->rank() == 1),
             .train_dataloader = run_on(ranks, "1ba").train_dataloader,
             .max_duration = "1ba",
             .loggers = {log},
             .device = Device::cpu(),
             .communicator = ranks})
        .fit();
    if (ranks->rank() == 0)
      CHECK(log->get_timeseries("loss/train/extra")["loss/train/extra"] == Doubles{2});
  });
}

TEST_CASE("what one rank's callback decides holds for all") {
  on_ranks(3, [](const CommunicatorPtr& ranks) {
    const bool decides = ranks->rank() == 2;
    TrainerOptions options = run_on(ranks, "9ep");
    options.evaluators = {
        {.label = "rare",
         .dataloader = options.eval_dataloader,
         .when = [=](const State& state, Event) { return decides && state.timestamp.batch == 1; }}};
    options.eval_interval = "0.5dur";
    options.callbacks = {on_event(Event::batch_end, [=](State& state, Logger&) {
      if (decides && state.timestamp.batch == 3) state.stop_training();
    })};
    options.should_pause = [=, asked = 0]() mutable { return decides && ++asked == 1; };
    Trainer trainer(options);
    trainer.fit();
    CHECK(trainer.state().status == FitStatus::paused);
    trainer.fit();
    CHECK(trainer.state().timestamp.batch == 3);
    CHECK(trainer.state().timestamp.sample == 36);
    CHECK(trainer.state().eval_metrics.contains("rare"));
  });
}

}  // namespace stretto::testing
