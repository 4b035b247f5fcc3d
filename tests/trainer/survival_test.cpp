#include <thread>

#include "core/files.h"
#include "io/cancellation.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/stretto.h"
#include "testing/launches.h"
#include "testing/ranks.h"
#include "testing/resuming.h"
#include "trainer/checkpoint/file.h"

namespace stretto::testing {
namespace {

TrainerOptions saving_run(const std::string& folder, const Time& length, double rate = 0.1) {
  TrainerOptions options = tiny_run(length);
  options.optimizer = optim::sgd(options.model->parameters(), {.lr = rate, .momentum = 0.5});
  options.save_folder = folder;
  options.save_latest_filename = "";
  options.save_num_checkpoints_to_keep = 2;
  options.autoresume = true;
  return options;
}

/// Its last samples are a download that never ends.
struct StallingDataset : data::Dataset {
  int64_t size() const override { return 8; }
  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    if (index >= 4) data::sleep_unless_cancelled(1000);
    return {float_pattern({3, 4, 4}, index), tensor<int64_t>({0}, {})};
  }
};

struct GreedyDataset : data::Dataset {
  int64_t size() const override { return 4; }
  data::Sample get(int64_t /*index*/, data::SampleRandom& /*random*/) const override {
    throw std::bad_alloc();
  }
};

}  // namespace

TEST_CASE("checkpoints that have diverged do not push out the sound ones") {
  const TempDir directory;
  Trainer(saving_run(directory.path(), "2ep")).fit();
  Trainer(saving_run(directory.path(), "4ep", 1e6)).fit();
  Trainer(saving_run(directory.path(), "6ep", 1e6)).fit();
  CHECK(files_in(directory.path()) ==
        Strings{"ep1-ba2-rank0.safetensors", "ep2-ba4-rank0.safetensors",
                "ep5-ba10-rank0.safetensors", "ep6-ba12-rank0.safetensors"});
}

TEST_CASE("a checkpoint that cannot be read is not taken for damaged") {
  const TempDir directory;
  Trainer(saving_run(directory.path(), "2ep")).fit();
  const Strings before = files_in(directory.path());
  // Reading this fails as reading a lost disk does.
  CHECK_THROWS_AS(read_checkpoint("/proc/self/mem", "it"), IoError);
  fs::create_symlink("loop", directory / "loop");
  CHECK_THROWS(Trainer(saving_run(directory / "loop", "3ep")));
  fs::remove(directory / "loop");
  CHECK(files_in(directory.path()) == before);
}

TEST_CASE("a resumed run clears what a killed save has left") {
  const TempDir directory;
  const auto train = [&](const Time& length) {
    on_threads(2, [&](const CommunicatorPtr& hosts) {
      TrainerOptions options = saving_run("file://" + directory.path().string(), length);
      options.communicator = hosts;
      options.zero_stage = 1;
      Trainer(options).fit();
    });
  };
  train("2ep");
  fs::remove(directory / "ep2-ba2-rank0.safetensors");
  fs::rename(directory / "ep2-ba2-rank1.safetensors", directory / "ep9-ba18-rank1.safetensors");
  directory.write(std::string("ep9-ba18-rank0.safetensors.1-1") + partial_suffix, "half");
  train("2ep");
  CHECK(files_in(directory.path()) ==
        Strings{"ep1-ba1-rank0.safetensors", "ep1-ba1-rank1.safetensors",
                "ep2-ba2-rank0.safetensors", "ep2-ba2-rank1.safetensors"});
}

TEST_CASE("a folder in a store has one owner") {
  const TempDir directory;
  const std::string folder = "file://" + directory.path().string();
  Trainer first(saving_run(folder, "3ep"));
  first.step();
  TrainerOptions stranger = saving_run(folder, "3ep");
  stranger.autoresume = false;
  CHECK_REFUSED(Trainer(stranger).fit(), "in use by another run");

  Trainer successor(saving_run(folder, "3ep"));
  successor.step();
  CHECK_FAILS(first.fit(), "another process has taken over");
  successor.fit();
  successor.close();
  CHECK(files_in(directory.path()) ==
        Strings{"ep2-ba4-rank0.safetensors", "ep3-ba6-rank0.safetensors"});
}

TEST_CASE("a run does not resume on other labels or without its kernels, unless it is asked to") {
  const TempDir directory;
  {
    const Launches<kernels::Matmul> plugin;
    Trainer(saving_run(directory.path(), "1ep")).fit();
    TrainerOptions relabelled = saving_run(directory.path(), "2ep");
    relabelled.train_dataloader =
        data::loader(data::tensors(float_pattern({8, 3, 4, 4}, 0), label_pattern({8}, 2, 10)),
                     {.batch_size = 4});
    CHECK_REFUSED(Trainer(relabelled).fit(), "other labels", "resume_with_changes");
  }
  TrainerOptions options = saving_run(directory.path(), "2ep");
  CHECK_REFUSED(Trainer(options).fit(), "counter for matmul", "plug-in");
  options.resume_with_changes = true;
  Trainer asked(options);
  asked.fit();
  CHECK(asked.state().timestamp.epoch == 2);
}

TEST_CASE("a stop ends the wait for a stalled batch, and the run is saved") {
  for (const bool is_in_evaluation : {false, true}) {
    const TempDir directory;
    TrainerOptions options = saving_run(directory.path(), "1ep");
    (is_in_evaluation ? options.eval_dataloader : options.train_dataloader) =
        data::loader(std::make_shared<StallingDataset>(),
                     {.batch_size = 4, .num_workers = is_in_evaluation ? 0 : 1});
    std::stop_source stop;
    std::jthread signaller;
    options.callbacks = {
        on_event(is_in_evaluation ? Event::eval_batch_end : Event::batch_end, [&](State&, Logger&) {
          signaller = std::jthread([&] {
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
            stop.request_stop();
          });
        })};
    Trainer trainer(options);
    trainer.fit({.stop_token = stop.get_token()});
    CHECK(trainer.state().status == FitStatus::paused);
    CHECK(fs::exists(directory / (is_in_evaluation ? "ep1-ba2-rank0.safetensors"
                                                   : "ep0-ba1-rank0.safetensors")));
  }
}

TEST_CASE("running out of memory says what was being done") {
  TrainerOptions options = tiny_run("1ep");
  options.train_dataloader = data::loader(std::make_shared<GreedyDataset>(), {.batch_size = 4});
  CHECK_FAILS(Trainer(options).fit(), "memory ran out while training");
}

}  // namespace stretto::testing
