#include <chrono>
#include <thread>

#include "gpu/training.h"
#include "stretto/emulator/emulator.h"
#include "stretto/runtime/ranks.h"
#include "testing/ranks.h"

namespace stretto::testing {
namespace {

/// Returns each rank's error.
Strings on_two_gpus(const std::function<void(Communicator&, const Tensor&)>& work) {
  return errors_on_threads(2, [&](const CommunicatorPtr& hosts) {
    const Device own = Device::gpu(hosts->rank());
    work(*communicator_for(own, hosts), ones({128}, {.device = own}));
  });
}

}  // namespace

TEST_CASE("the emulator catches collectives that are out of order") {
  const Strings errors = on_two_gpus([](Communicator& ranks, const Tensor& x) {
    ranks.rank() == 0 ? ranks.all_reduce(x) : ranks.broadcast(x);
  });
  CHECK_MENTIONS(errors[0], "NCCL failed in all_reduce");
  CHECK_MENTIONS(emulator::take_violations().at(0), "out of order", "ncclAllReduce",
                 "ncclBroadcast");
}

TEST_CASE("the emulator catches work that does not wait for a collective, but not work beside it") {
  for (const int64_t first : {64, 0}) {
    on_two_gpus([&](Communicator& ranks, const Tensor& x) {
      const Tensor half = slice(x, 0, 0, 64);
      const auto pending = ranks.start({Collective::Kind::all_reduce, half, half});
      fill_(slice(x, 0, first, first + 64), 5);
      pending->wait();
      if (first > 0) CHECK(sum(x).item() == 64 * 2 + 64 * 5);
    });
    const Strings violations = emulator::take_violations();
    CHECK(violations.empty() == (first > 0));
    if (first == 0) CHECK_MENTIONS(violations.at(0), "does not wait for ncclAllReduce");
  }
}

TEST_CASE("NCCL is aborted when a rank never calls, has gone, or leaves a kernel waiting") {
  emulator::take_activity();
  const Strings absent = on_two_gpus([](Communicator& ranks, const Tensor& x) {
    ranks.set_timeout(0.1);
    ranks.rank() == 0 ? ranks.all_reduce(x) : ranks.barrier();
  });
  // Rank 1 waits on its host, until rank 0 has given up.
  CHECK_MENTIONS(absent[1], "rank 0 has waited 0.1 seconds", "all_reduce", "dist_timeout");
  CHECK(emulator::take_activity().aborted_communicators == 2);

  const Strings gone = on_two_gpus([](Communicator& ranks, const Tensor& x) {
    if (ranks.rank() == 0) ranks.all_reduce(x);
  });
  CHECK_MENTIONS(gone[0], "a remote process exited");

  // The emulator runs nothing that is not waited for, so to the watching thread it has stalled.
  const Strings stalled = on_two_gpus([](Communicator& ranks, const Tensor& x) {
    ranks.all_reduce(x);
    ranks.set_timeout(0.01);
    for (int look = 0; look < 1000; ++look) {
      ranks.barrier();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  });
  CHECK_MENTIONS(stalled[0], "has waited 0.01 seconds", "all_reduce");
}

TEST_CASE("an orderly end finalizes NCCL, and does not abort it") {
  emulator::take_activity();
  CHECK(on_two_gpus([](Communicator& ranks, const Tensor& x) { ranks.all_reduce(x); }) ==
        Strings(2));
  const emulator::Activity activity = emulator::take_activity();
  CHECK((activity.finalized_communicators == 2 && activity.aborted_communicators == 0));
}

TEST_CASE("what an aborted collective has left is not read as a result") {
  emulator::take_activity();
  const Strings errors = on_two_gpus([](Communicator& ranks, const Tensor& x) {
    ranks.all_reduce(x);
    if (ranks.rank() == 1) return ranks.barrier();
    ranks.set_timeout(0.01);
    while (emulator::take_activity().aborted_communicators == 0) std::this_thread::yield();
    x.to_vector();
  });
  CHECK_MENTIONS(errors[0], "rank 0 has waited 0.01 seconds");
}

TEST_CASE("on three GPUs, a step sends several buckets and never waits for the device") {
  const emulator::MachineScope machine({.devices = 3});
  emulator::Activity activity;
  on_threads(3, [&](const CommunicatorPtr& hosts) {
    TrainerOptions options = run_on(hosts, "3ba", DType::float32, Device::gpu(hosts->rank()));
    options.eval_dataloader = nullptr;
    options.sync_batch_norm = false;
    options.zero_stage = 1;
    options.callbacks = {on_event(Event::batch_end, [&](State&, Logger&) {
      hosts->barrier();
      if (hosts->rank() == 0) activity = emulator::take_activity();
      hosts->barrier();
    })};
    Trainer(options).fit();
    CHECK(matches_first_rank(*options.model, *hosts));
  });
  CHECK(activity.collectives > 8);
  CHECK(activity.blocking_calls == 0);
}

}  // namespace stretto::testing
