#include <array>
#include <optional>
#include <set>
#include <utility>

#include "devices.h"
#include "gpu/training.h"
#include "stretto/cli/command_line.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/emulator/emulator.h"
#include "stretto/recipes/recipe.h"
#include "testing/files.h"

// How the back end chooses and refuses, which only a machine that can be changed will show.
namespace stretto::testing {
namespace {

using emulator::MachineScope;
using emulator::take_activity;

/// The engines that a convolution and its gradients run on, the second time.
std::string engines_for(const KernelPolicy& policy, DType dtype) {
  const KernelPolicyScope scope(policy);
  const Tensor weight = ones({8, 8, 3, 3}, {dtype, gpu}).set_requires_grad();
  for (int round = 0; round < 2; ++round) {
    take_activity();
    sum(conv2d(ones({1, 8, 5, 5}, {dtype, gpu}).set_requires_grad(), weight)).backward();
  }
  const emulator::Activity activity = take_activity();
  CHECK((activity.cudnn_plans == 0 && activity.blocking_calls == 0));
  CHECK(weight.grad().to_vector() == Floats(576, 18));
  std::string names;
  for (const std::string& name : activity.cudnn_engines) names += name;
  return names;
}

}  // namespace

TEST_CASE("the policy picks cuDNN's engine, and the plan is kept") {
  CHECK(engines_for({}, DType::float32) == "plain");
  CHECK(engines_for({.direct_convolution = true}, DType::float32) == "fallback");
  CHECK(engines_for({.tf32 = true}, DType::float32) == "atomic");
  CHECK(engines_for({}, DType::bfloat16) == "atomic");
  CHECK(engines_for({.deterministic = true}, DType::bfloat16) == "tensor_core");
  CHECK(engines_for({.workspace_bytes = 500}, DType::bfloat16) == "plain");
  CHECK(engines_for({.workspace_bytes = 0}, DType::bfloat16) == "fallback");
  CHECK(engines_for({.autotune = true}, DType::bfloat16) == "tensor_core");
  CHECK(engines_for({.autotune = true, .workspace_bytes = 500}, DType::bfloat16) == "plain");

  // The first choice needs more workspace than this card has.
  empty_cache(gpu);
  const MachineScope machine({.memory_bytes = int64_t{1} << 30});
  CHECK(engines_for({.workspace_bytes = int64_t{2} << 30}, DType::float32) == "plain");
}

TEST_CASE("a recipe's keys reach the kernels and the graphs") {
  const TempDir data;
  write_mnist(data, 8);
  const auto activity = [&](Strings overrides) {
    overrides.insert(overrides.end(), {"device=gpu", "precision=amp", "max_duration=3ba",
                                       "train_batch_size=2", "eval_interval=0", "loggers=[]"});
    Trainer trainer(recipes::Recipe::load("classify_mnist_cpu",
                                          {.overrides = overrides, .datadir = data.path()})
                        .for_training());
    take_activity();
    trainer.fit();
    return take_activity();
  };
  using Names = std::set<std::string>;
  CHECK(activity({}).cudnn_engines == Names{"atomic"});
  CHECK(activity({"deterministic_mode=true"}).cudnn_engines == Names{"tensor_core"});
  CHECK(activity({"workspace_mib=0"}).cudnn_engines == Names{"fallback"});
  CHECK(activity({"autotune=true"}).cudnn_engines == Names{"atomic", "tensor_core"});
  CHECK(activity({"capture_graphs=true"}).graph_launches == 2);
  CHECK(activity({"dataloader.keep_on_device=false"}).uploaded_bytes > activity({}).uploaded_bytes);

  const std::array arguments{
      "stretto", "bench", "step",           "--model", "mnist_classifier", "--batch-size", "2",
      "--steps", "3",     "--warmup-steps", "0",       "--capture-graphs"};
  CHECK(recipes::run_command_line(arguments.size(), arguments.data()) == 0);
  CHECK(take_activity().graph_launches == 3);
}

TEST_CASE("float32 products are exact unless tf32 is asked for") {
  const Tensor x = full({8, 8}, 1 + 0x1p-20, {.device = gpu});
  CHECK(max(matmul(x, ones_like(x))).item() == 8 + 0x1p-17);
  const KernelPolicyScope scope({.tf32 = true});
  CHECK(max(matmul(x, ones_like(x))).item() == 8);
}

TEST_CASE("deterministic kernels give the same bits in any order of threads") {
  const auto results = [](bool deterministic) {
    const KernelPolicyScope scope({.deterministic = deterministic});
    const Tensor values = to(float_pattern({3000}, 0), gpu);
    std::set<Floats> distinct;
    for (const auto order : {emulator::ThreadOrder::ascending, emulator::ThreadOrder::reversed,
                             emulator::ThreadOrder::random}) {
      const MachineScope machine({.order = order});
      const Tensor totals = scatter_add(zeros({4}, options_of(values)), 0,
                                        to(label_pattern({3000}, 1, 4), gpu), values);
      distinct.insert(concatenate({totals, sum(values, 0, true)}).to_vector());
    }
    return distinct.size();
  };
  CHECK(results(true) == 1);
  CHECK(results(false) > 1);
}

TEST_CASE("a refusal by cuDNN gives the shapes and its reason") {
  const MachineScope machine({.cudnn_refusal = "the moon is full"});
  CHECK_FAILS(conv2d(ones({2, 3, 17, 19}, {.device = gpu}), ones({5, 3, 1, 2}, {.device = gpu})),
              "conv2d: cuDNN", "[2, 3, 17, 19]", "[5, 3, 1, 2]", "the moon is full");
}

TEST_CASE("a GPU that cannot be used says why, and what to do") {
  const auto diagnosis = [](const emulator::Machine& changed, int devices) {
    const MachineScope machine(changed);
    CHECK(cuda::count_devices() == devices);
    return cuda::diagnose(0);
  };
  CHECK(diagnosis({}, 2) == "");
  CHECK_MENTIONS(diagnosis({.driver_version = 0}, 0), "no NVIDIA driver", "install");
  CHECK_MENTIONS(diagnosis({.driver_version = 11080}, 1), "too old", "11.8", "update the driver");
  CHECK_MENTIONS(diagnosis({.devices = 0}, 0), "0 GPUs", "CUDA_VISIBLE_DEVICES");
  CHECK_MENTIONS(diagnosis({.compute_capability = 75}, 2), "capability 7.5",
                 "-DCMAKE_CUDA_ARCHITECTURES=75");
}

TEST_CASE("a second GPU trains as the first does, and tensors do not mix") {
  const Device second = Device::gpu(1);
  CHECK(devices() == std::vector{Device::cpu(), gpu, second});
  TrainerOptions options = small_resnet_run(second, "3ba");
  options.capture_graphs = true;
  CHECK(logged_values(options) == logged_values(small_resnet_run(gpu, "3ba")));
  const Tensor x = to(ones({2}, {.device = gpu}), second);
  CHECK(sum(x).item() == 2);
  CHECK_FAILS(x + ones({2}, {.device = gpu}), "add", "gpu:1 and gpu:0");
}

TEST_CASE("the cache is given back before memory is reported out") {
  empty_cache(gpu);
  constexpr int64_t mebibyte = 1 << 20;
  const MachineScope machine({.memory_bytes = memory_stats(gpu).reserved_bytes + 64 * mebibyte});
  empty({40 * mebibyte}, {DType::uint8, gpu});
  const Tensor large = empty({50 * mebibyte}, {DType::uint8, gpu});
  CHECK_THROWS_AS(empty_like(large), OutOfMemory);
  CHECK_FAILS(empty_like(large), "asked for 50.0 MiB", "12.0 MiB of");
}

TEST_CASE("graphs train in memory that holds one step but not two") {
  const nn::ModulePtr hungry = nn::function([](const Tensor& x) {
    empty({int64_t{40} << 20}, {DType::uint8, gpu});
    return x;
  });
  hungry->allow_capture();
  TrainerOptions options = tiny_run("3ep");
  options.model = nn::classifier(
      nn::sequential({hungry, nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({3, 10})}));
  options.train_dataloader = data::loader(small_images(14, 4), {.batch_size = 4});
  options.capture_graphs = true;
  empty_cache(gpu);
  const MachineScope machine(
      {.memory_bytes = memory_stats(gpu).reserved_bytes + (int64_t{60} << 20)});
  take_activity();
  Trainer(options).fit();
  CHECK(take_activity().graph_launches >= 6);
}

TEST_CASE("auto microbatches find the size that the card's memory holds, with graphs too") {
  const auto train = [](CountOrAuto size, bool with_graphs) {
    const nn::ModulePtr hungry = nn::function([](const Tensor& x) {
      empty({x.size(0) << 24}, {DType::uint8, gpu});
      return x;
    });
    hungry->allow_capture();
    TrainerOptions options = tiny_run("3ep");
    options.model = nn::classifier(
        nn::sequential({nn::batch_norm({.num_features = 3}), nn::dropout(0.3), hungry,
                        nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({3, 10})}));
    fill_with_patterns(*options.model);
    options.train_dataloader = data::loader(small_images(16, 4), {.batch_size = 8});
    options.seed = 1;
    options.device_train_microbatch_size = options.device_eval_microbatch_size = size;
    options.capture_graphs = with_graphs;
    empty_cache(gpu);
    const MachineScope machine(
        {.memory_bytes = memory_stats(gpu).reserved_bytes + (int64_t{60} << 20)});
    Trainer(options).fit();
    return to(all_weights(*options.model), Device::cpu());
  };
  const Tensor expected = train(2, false);
  CHECK(relative_error(train("auto", false), expected) == 0);
  take_activity();
  CHECK(relative_error(train("auto", true), expected) == 0);
  CHECK(take_activity().graph_launches > 0);
}

TEST_CASE("a trainer that ran out of memory can fit again") {
  for (const bool while_capturing : {false, true}) {
    empty_cache(gpu);
    TrainerOptions options = small_resnet_run(gpu, "4ba");
    options.capture_graphs = true;
    std::optional<MachineScope> machine;
    bool has_shrunk = false;
    options.callbacks = {on_event(Event::batch_start, [&](State& state, Logger&) {
      if (state.timestamp.batch != (while_capturing ? 1 : 0) || std::exchange(has_shrunk, true))
        return;
      machine.emplace(emulator::Machine{.memory_bytes = 0});
      if (!while_capturing)
        state.batch =
            state.batch.map([](const Tensor& part) { return concatenate(std::vector(40, part)); });
    })};
    Trainer trainer(options);
    CHECK_THROWS_AS(trainer.fit(), OutOfMemory);
    machine.reset();
    trainer.fit();
    CHECK(trainer.state().timestamp.batch == 4);
  }
}

}  // namespace stretto::testing
