#include "stretto/runtime/ranks.h"
#include "core/collectives.h"
#include "gpu/training.h"
#include "testing/files.h"
#include "testing/ranks.h"

// A thread for each GPU, so that they need no MPI. With one GPU, NCCL has one rank.
namespace stretto::testing {
namespace {

int gpus_present() { return static_cast<int>(devices().size()) - 1; }

bool skips_for_want_of_nccl() {
  if (!STRETTO_HAS_NCCL) skip("this build has no NCCL");
  return !STRETTO_HAS_NCCL;
}

/// In one process, an allocation may wait for another GPU's NCCL kernel, which in turn waits for
/// this rank's. So no rank goes on until all have queued theirs.
class Lockstep : public CommunicatorWrapper {
 public:
  explicit Lockstep(const CommunicatorPtr& hosts)
      : CommunicatorWrapper(communicator_for(Device::gpu(hosts->rank()), hosts)) {}

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    if (collective.input.device().is_cpu()) return inner().start(collective);
    inner().barrier();
    auto pending = inner().start(collective);
    inner().barrier();
    return pending;
  }
};

}  // namespace

TEST_CASE("NCCL's collectives, on every GPU") {
  if (skips_for_want_of_nccl()) return;
  MESSAGE("ranks: ", std::min(gpus_present(), 8));
  on_threads(std::min(gpus_present(), 8), [](const CommunicatorPtr& hosts) {
    const Device own = best_device(hosts->ranks().local_rank);
    CHECK(own == Device::gpu(hosts->rank()));
    Lockstep ranks(hosts);
    check_collectives(ranks, own);
  });
}

TEST_CASE("more ranks than GPUs are refused") {
  if (skips_for_want_of_nccl()) return;
  const int count = gpus_present() + 1;
  const Strings errors = errors_on_threads(count, [](const CommunicatorPtr& hosts) {
    Trainer({.model = tiny_run("1ba").model, .communicator = hosts});
  });
  CHECK_MENTIONS(errors[0], std::to_string(count) + " ranks on this host have " +
                                std::to_string(count - 1) + " GPU");
}

TEST_CASE("ranks on GPUs match one process on the CPU, at each stage") {
  if (skips_for_want_of_nccl()) return;
  if (gpus_present() < 2) return skip("it needs two GPUs");
  const Doubles expected = losses_of(run_on(single_rank(), "4ba"));
  for (const int stage : {0, 1, 2}) {
    on_threads(std::min(gpus_present(), 4), [&](const CommunicatorPtr& hosts) {
      TrainerOptions options = run_on(std::make_shared<Lockstep>(hosts), "4ba", DType::float32,
                                      Device::gpu(hosts->rank()));
      options.zero_stage = stage;
      const Doubles losses = losses_of(options);
      CHECK(matches_first_rank(*options.model, *hosts));
      if (hosts->rank() == 0) CHECK(relative_error(tensor(losses), tensor(expected)) < 1e-4);
    });
  }
}

TEST_CASE("ranks on GPUs agree in 16 bits, and resume from their parts") {
  if (skips_for_want_of_nccl()) return;
  if (gpus_present() < 2) return skip("it needs two GPUs");
  const TempDir directory;
  on_threads(2, [&](const CommunicatorPtr& hosts) {
    const auto trained = [&](const std::string& from) {
      TrainerOptions options = run_on(std::make_shared<Lockstep>(hosts), "2ba", DType::float32,
                                      Device::gpu(hosts->rank()));
      options.eval_dataloader = nullptr;
      options.device_train_microbatch_size = "auto";
      options.grad_clip_norm = 1;
      options.precision = Precision::amp_fp16;
      options.loss_scaler = {.init_scale = 16};
      options.deterministic_mode = options.ddp_reduce_in_bf16 = options.save_overwrite = true;
      options.zero_stage = 2;
      options.save_folder = directory.path();
      options.save_interval = "1ba";
      options.load_path = from;
      Trainer(options).fit();
      CHECK(matches_first_rank(*options.model, *hosts));
      return all_weights(*options.model).to_vector<double>();
    };
    const Doubles unbroken = trained("");
    CHECK(trained(directory / "ep0-ba1-rank{rank}.safetensors") == unbroken);
  });
}

}  // namespace stretto::testing
