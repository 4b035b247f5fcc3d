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
      : Lockstep(communicator_for(Device::gpu(hosts->rank()), hosts), hosts) {}
  Lockstep(CommunicatorPtr part, CommunicatorPtr all)
      : CommunicatorWrapper(std::move(part)), all_(std::move(all)) {}

  CommunicatorPtr split(int color) override {
    return std::make_shared<Lockstep>(inner().split(color), all_);
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    if (collective.input.device().is_cpu()) return inner().start(collective);
    all_->barrier();
    auto pending = inner().start(collective);
    all_->barrier();
    return pending;
  }

 private:
  CommunicatorPtr all_;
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
  for (const int stage : {0, 1, 2, 3}) {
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

TEST_CASE("a sharded Llama on GPUs has the CPU's losses, in 16 bits too and with replicas") {
  if (skips_for_want_of_nccl()) return;
  if (gpus_present() < 2) return skip("it needs two GPUs");
  const auto run = [](const CommunicatorPtr& ranks, Device device, Precision precision) {
    TrainerOptions options = sharded_llama_run(ranks, 4);
    options.device = device;
    options.precision = precision;
    options.max_duration = "3ba";
    options.grad_clip_norm = 1;
    if (precision == Precision::fp32 && ranks->world_size() > 1)
      options.zero_replicas = ranks->world_size() / 2;
    return tensor(losses_of(options));
  };
  const Tensor expected = run(single_rank(), Device::cpu(), Precision::fp32);
  for (const Precision precision : {Precision::fp32, Precision::amp_bf16}) {
    on_threads(gpus_present() < 4 ? 2 : 4, [&](const CommunicatorPtr& hosts) {
      const Tensor losses =
          run(std::make_shared<Lockstep>(hosts), Device::gpu(hosts->rank()), precision);
      if (hosts->rank() == 0)
        CHECK(relative_error(losses, expected) < (precision == Precision::fp32 ? 1e-4 : 0x1p-7));
    });
  }
}

TEST_CASE("ranks on GPUs agree in 16 bits, and resume from their parts") {
  if (skips_for_want_of_nccl()) return;
  if (gpus_present() < 2) return skip("it needs two GPUs");
  for (const int stage : {2, 3}) {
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
        options.zero_stage = stage;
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
}

}  // namespace stretto::testing
