#include "stretto/distributed/sharding.h"

#include "stretto/runtime/ranks.h"
#include "stretto/trainer/callbacks.h"

#include "testing/methods.h"
#include "testing/ranks.h"
#include "testing/resuming.h"

// ZeRO's stage 3. These run on threads, and launcher_test.cpp runs them again over MPI and Gloo.
namespace stretto::testing {
namespace {

using RunMaker = std::function<TrainerOptions(const CommunicatorPtr&)>;

TrainerOptions resnet_run(const CommunicatorPtr& ranks, DType dtype = DType::float64) {
  TrainerOptions options = run_on(ranks, "5ba", dtype);
  for (data::LoaderPtr* loader : {&options.train_dataloader, &options.eval_dataloader}) {
    data::LoaderOptions loading = (*loader)->options();
    loading.batch_size = ranks->world_size() == 4 ? 5 : 30 / ranks->world_size();
    *loader = data::loader((*loader)->dataset(), loading);
  }
  options.zero_stage = 3;
  return options;
}

TrainerOptions llama_run(const CommunicatorPtr& ranks) { return sharded_llama_run(ranks, 30); }

struct FitResult {
  Doubles losses;
  Tensor weights;
};

/// Only the first rank reads the weights, while the others are closing their trainers.
FitResult fit_result(TrainerOptions options) {
  const auto log = in_memory_logger();
  options.loggers.push_back(log);
  Trainer trainer(options);
  trainer.fit();
  if (options.communicator->rank() > 0) return {};
  return {log->get_timeseries("loss/train/total")["loss/train/total"],
          all_weights(*trainer.state().model)};
}

void check_like_one_process(int count, const RunMaker& make, double tolerance) {
  on_ranks(count, [&](const CommunicatorPtr& ranks) {
    const TrainerOptions options = make(ranks);
    const FitResult together = fit_result(options);
    CHECK(std::ranges::all_of(options.model->parameters(), distributed::is_sharded));
    if (ranks->rank() > 0) return;
    const FitResult alone = fit_result(make(single_rank()));
    CHECK((tensor(together.losses) - tensor(alone.losses)).abs().max().item() <= tolerance);
    CHECK(relative_error(together.weights, alone.weights) <= tolerance);
  });
}

RunMaker changed(const RunMaker& make, const std::function<void(TrainerOptions&)>& change) {
  return [=](const CommunicatorPtr& ranks) {
    TrainerOptions options = make(ranks);
    change(options);
    return options;
  };
}

const RunMaker exact_resnet = [](const CommunicatorPtr& ranks) { return resnet_run(ranks); };

/// The sign of a sample's first value chooses its layer, and the order of the other two.
class Branching : public nn::Module {
 public:
  Tensor forward(const Tensor& x) override {
    Tensors rows;
    for (const Tensor& row : x.split(1)) {
      const bool is_left = row[0][0].item() > 0;
      rows.push_back(is_left ? second_(first_(left_(row)).tanh())
                             : first_(second_(right_(row)).tanh()));
    }
    return concatenate(rows) * gain_;
  }

 private:
  nn::Child left_ = add_module("left", nn::linear({3, 4}));
  nn::Child right_ = add_module("right", nn::linear({3, 4}));
  nn::Child first_ = add_module("first", nn::linear({4, 4}));
  nn::Child second_ = add_module("second", nn::linear({4, 4}));
  nn::Child unused_ = add_module("unused", nn::linear({4, 4}));
  Tensor gain_ = add_parameter("gain", ones({}));
};

}  // namespace

TEST_CASE("a sharded ResNet and Llama have one process's losses") {
  for (const int count : {2, 3, 5}) {
    check_like_one_process(count, exact_resnet, 1e-10);
    check_like_one_process(
        count, [](const CommunicatorPtr& ranks) { return resnet_run(ranks, DType::float32); },
        1e-4);
    check_like_one_process(count, llama_run, 1e-4);
  }
}

TEST_CASE("sharding works with microbatches, checkpointed activations, clipping and Muon") {
  const std::vector<std::function<void(TrainerOptions&)>> changes{
      [](TrainerOptions& options) { options.device_train_microbatch_size = 4; },
      [](TrainerOptions& options) {
        options.device_train_microbatch_size = 4;
        options.ddp_sync_strategy = DdpSyncStrategy::forced_sync;
      },
      [](TrainerOptions& options) { options.activation_checkpointing = true; },
      [](TrainerOptions& options) { options.compile = true; },
      [](TrainerOptions& options) { options.grad_clip_norm = 0.1; }};
  for (const auto& change : changes) check_like_one_process(3, changed(llama_run, change), 1e-4);

  check_like_one_process(
      3,
      changed(exact_resnet,
              [](TrainerOptions& options) {
                std::vector<optim::ParameterGroup> groups{
                    {.rule = optim::MuonOptions{.lr = 0.02, .in_bfloat16 = false}},
                    {.rule = optim::AdamwOptions{.lr = 0.01, .eps = 1e-3}}};
                for (const Tensor& parameter : options.model->parameters())
                  groups[parameter.dim() > 1 ? 0 : 1].parameters.push_back(parameter);
                options.optimizer = optim::optimizer(groups);
              }),
      1e-9);
  for (const char* type : {"value", "adaptive"}) {
    check_like_one_process(3,
                           changed(exact_resnet,
                                   [&](TrainerOptions& options) {
                                     options.algorithms = {make_method(
                                         "gradient_clipping",
                                         {{"clipping_type", type}, {"clipping_threshold", 0.01}})};
                                   }),
                           1e-10);
  }
}

TEST_CASE("replicas of a sharded model have one process's result") {
  const auto in_replicas = [](int64_t replicas) {
    return changed(exact_resnet, [=](TrainerOptions& options) {
      const int ranks = options.communicator->world_size();
      options.train_dataloader = data::loader(options.train_dataloader->dataset(),
                                              {.batch_size = 20 / ranks, .num_workers = 0});
      options.grad_clip_norm = 0.5;
      if (ranks > 1) options.zero_replicas = replicas;
    });
  };
  for (const int64_t replicas : {2, 4}) check_like_one_process(4, in_replicas(replicas), 1e-10);
}

TEST_CASE("ranks may use different parameters of a sharded model, in any order") {
  check_like_one_process(
      3,
      [](const CommunicatorPtr& ranks) {
        seed_all(1);
        const nn::ModelPtr model = nn::classifier(std::make_shared<Branching>());
        model->to(DType::float64);

        return TrainerOptions{
            .model = model,
            .train_dataloader =
                data::loader(data::tensors(pattern({14, 3}, 0), label_pattern({14}, 1, 4)),
                             {.batch_size = 3 / ranks->world_size(), .num_workers = 0}),
            .max_duration = "2ep",
            .optimizer =
                optim::adamw(model->parameters(), {.lr = 0.05, .eps = 1e-3, .weight_decay = 0.5}),
            .communicator = ranks,
            .zero_stage = 3};
      },
      1e-10);
}

TEST_CASE("a change that all ranks make to a sharded parameter holds") {
  check_like_one_process(
      3,
      changed(exact_resnet,
              [](TrainerOptions& options) {
                options.callbacks = {on_event(Event::batch_end, [](State& state, Logger&) {
                  const Tensors parameters = state.model->parameters();
                  if (state.communicator->rank() == 1) parameters.front().sum().item();
                  for (const Tensor& parameter : parameters)
                    parameter.detach() /= parameter.detach().abs().max() + 0.5;
                })};
              }),
      1e-10);
}

TEST_CASE("under autocast a sharded model travels in 16 bits, with the result of stage 0") {
  on_ranks(2, [](const CommunicatorPtr& ranks) {
    std::set<DType> gathered_types;
    const auto losses_at = [&](int stage) {
      TrainerOptions options = llama_run(overheard(ranks, [&](const Collective& one) {
        if (one.kind == Collective::Kind::all_gather && one.input.numel() > 100)
          gathered_types.insert(one.input.dtype());
      }));
      options.precision = Precision::amp_bf16;
      options.zero_stage = stage;
      return losses_of(options);
    };
    const Doubles expected = losses_at(0);
    const Doubles losses = losses_at(3);
    CHECK(gathered_types.contains(DType::bfloat16));
    if (ranks->rank() == 0) CHECK(relative_error(tensor(losses), tensor(expected)) < 1e-4);
  });
}

TEST_CASE("a loop of one's own may clear sharded gradients through the model") {
  const auto trained = [](const CommunicatorPtr& ranks, int stage) {
    const TrainerOptions parts = llama_run(single_rank());
    const CommunicatorPtr all = stage == 3 ? distributed::shard(*parts.model, ranks) : ranks;
    parts.optimizer->distribute({.communicator = all, .zero_stage = stage});
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const Batch& batch : parts.train_dataloader->epoch(epoch, Device::cpu())) {
        parts.model->zero_grad();
        parts.optimizer->average_gradients(
            parts.model->loss(parts.model->forward_batch(batch), batch));
        parts.optimizer->step();
      }
    }
    return all_weights(*parts.model);
  };
  on_ranks(2, [&](const CommunicatorPtr& ranks) {
    const Tensor expected = trained(single_rank(), 0);
    for (const int stage : {2, 3}) CHECK(relative_error(trained(ranks, stage), expected) < 1e-5);
  });
}

TEST_CASE("a model that is built in shards is the one that a process builds alone") {
  on_ranks(3, [](const CommunicatorPtr& ranks) {
    const Tensor expected = all_weights(*llama_run(single_rank()).model);
    std::optional<distributed::ShardedInit> scope(std::in_place, ranks);
    const nn::ModelPtr model = llama_run(ranks).model;
    scope.reset();
    CHECK(distributed::own_rows(model->parameters().front()).values.shape() == Shape{17, 16});
    const CommunicatorPtr serving = distributed::shard(*model, ranks);
    CHECK(relative_error(all_weights(*model), expected) == 0);
    serving->barrier();
    CHECK_REFUSED(optim::sgd(model->parameters())->pack(), "zero_stage must be 3");
  });
}

}  // namespace stretto::testing
