#include "stretto/io/object_store.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

/// A file URI takes the same path through the code as a bucket.
TrainerOptions run_saving_to(const TempDir& bucket, const TempDir& disk) {
  TrainerOptions options = run_with_everything(disk.path());
  options.run_name = "mine";
  options.save_folder = "file://" + bucket / "{run_name}/";
  options.autoresume = true;
  return options;
}

Strings objects_in(const TempDir& bucket) {
  Strings names;
  for (const auto& [name, bytes] : data::ObjectStore(bucket / "mine").list()) names.push_back(name);
  return names;
}

}  // namespace

TEST_CASE("a store keeps the last, the best and a link, and a new machine goes on from it") {
  const TempDir bucket;
  const auto run_on = [&](const TempDir& disk) {
    TrainerOptions options = run_saving_to(bucket, disk);
    options.save_filename = "by batch/{batch}.safetensors";
    options.save_compression = Compression::zstd;
    options.save_num_checkpoints_to_keep = 1;
    options.save_best_metric = "CrossEntropy";
    return options;
  };
  const TempDir first;
  TrainerOptions paused = run_on(first);
  pause_at(paused, 7);
  Trainer(paused).fit();
  const TempDir second;
  const TrainerOptions resumed = run_on(second);
  Trainer trainer(resumed);
  CHECK(trainer.state().timestamp.batch > 3);
  trainer.fit();
  CHECK(objects_in(bucket) == Strings{"best.safetensors.zst", "by batch/9.safetensors.zst",
                                      "latest-rank0.safetensors.zst.symlink"});

  const TempDir third;
  const TrainerOptions unbroken = run_with_everything(third.path());
  Trainer(unbroken).fit();
  CHECK(relative_error(all_weights(*resumed.model), all_weights(*unbroken.model)) == 0);

  TrainerOptions loading = run_with_everything(third / "loading");
  loading.load_path = "file://" + bucket / "mine/latest-rank0.safetensors.zst";
  CHECK(Trainer(loading).state().resumed_from == bucket / "mine/by batch/9.safetensors.zst");
  loading.load_path += "x";
  CHECK_REFUSED(Trainer(loading), "zstx");
}

TEST_CASE("a damaged checkpoint in a store is set aside, and another run's are not overwritten") {
  const TempDir bucket;
  const TempDir disk;
  Trainer(run_saving_to(bucket, disk)).fit();
  TrainerOptions other = run_saving_to(bucket, disk);
  other.autoresume = false;
  CHECK_REFUSED(Trainer(other).fit(), "might be overwritten");

  fs::create_symlink("nowhere", bucket / "mine/unreadable notes");
  fs::remove(bucket / "mine/best.safetensors");  // It is a sound copy of the last.
  fs::resize_file(bucket / "mine/ep3-ba9-rank0.safetensors", 5000);
  const Messages messages;
  CHECK(Trainer(run_saving_to(bucket, disk)).state().timestamp.batch == 6);
  CHECK(fs::exists(bucket / "mine/ep3-ba9-rank0.safetensors.damaged"));
}

TEST_CASE("a run stops if its link is refused, and deletes nothing") {
  const TempDir bucket;
  const TempDir disk;
  fs::create_directories(bucket / "mine/latest-rank0.safetensors.symlink");
  CHECK_FAILS(Trainer(run_saving_to(bucket, disk)).fit(), "latest-rank0");
  CHECK(fs::exists(bucket / "mine/ep1-ba3-rank0.safetensors"));
}

TEST_CASE("the link stays where it is when an upload fails") {
  const TempDir bucket;
  const TempDir disk;
  fs::create_directories(bucket / "mine/ep2-ba6-rank0.safetensors");
  CHECK_FAILS(Trainer(run_saving_to(bucket, disk)).fit(), "ep2-ba6", "those before it are kept");
  CHECK(bucket.read("mine/latest-rank0.safetensors.symlink") == "ep1-ba3-rank0.safetensors");
}

}  // namespace stretto::testing
