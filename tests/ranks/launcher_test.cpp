#include "core/check.h"
#include "stretto/runtime/ranks.h"
#include "testing/resuming.h"
#include "testing/servers.h"

// Real processes, under Open MPI's mpirun. tests/ranks/two_hosts does the same across a network.
namespace stretto::testing {
namespace {

const fs::path this_program = fs::read_symlink("/proc/self/exe");
const std::string stretto_program = this_program.parent_path() / "../bin/stretto";

bool skips_for_want_of_mpi() {
  const bool is_missing = !STRETTO_HAS_MPI || !fs::exists(stretto_program);
  if (is_missing) skip("this build has no Open MPI, or no stretto program");
  return is_missing;
}

class Job {
 public:
  /// Returns the exit status.
  int run(int ranks, const Strings& command) const {
    fs::remove(directory / "log");
    // Open MPI does not free all that it allocates.
    Strings words = split(
        "timeout 170 env ASAN_OPTIONS=detect_leaks=0 mpirun --allow-run-as-root --oversubscribe "
        "--bind-to none --mca btl self,vader --mca pml ob1 --mca odls_base_sigkill_timeout 0 -n " +
            std::to_string(ranks),
        ' ');
    words.insert(words.end(), command.begin(), command.end());
    return Process(words, directory / "log").wait();
  }

  Strings training(const Strings& more = {}) const {
    Strings words{stretto_program, "train", "-f", recipe_, "--run-dir", directory / "run"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  /// The second of two ranks runs `script`, in which "$@" is the command.
  Strings with_second_rank(const std::string& script, const Strings& more = {}) const {
    Strings words = training(more);
    words.insert(words.begin(),
                 {"bash", "-c", "[ $OMPI_COMM_WORLD_RANK = 0 ] && exec \"$@\"; " + script, "bash"});
    return words;
  }

  std::string log() const { return directory.read("log"); }
  int64_t times_said(const std::string& words) const {
    return std::ranges::count_if(split(log(), '\n'), [&](const std::string& line) {
      return line.find(words) != std::string::npos;
    });
  }

  TempDir directory;

 private:
  std::string recipe_ = directory.write("recipe.yaml", R"(
model: mnist_classifier
train_dataset: {synthetic: {data_shape: [1, 8, 8], total_dataset_size: 60}}
val_dataset: {synthetic: {data_shape: [1, 8, 8], total_dataset_size: 50}}
optimizers: {sgd: {lr: 0.01, momentum: 0.9}}
train_batch_size: 12
max_duration: 2ep
zero_stage: 1
)");
};

}  // namespace

TEST_CASE("the tests of parity pass over MPI") {
  if (skips_for_want_of_mpi()) return;
  for (const int ranks : {2, 3, 4}) {
    Job job;
    CHECK_MESSAGE(
        job.run(ranks, {this_program, "--no-colors", "--source-file=*ranks/parity_test.cpp"}) == 0,
        job.log());
    CHECK(job.times_said("Status: SUCCESS") == ranks);
  }
}

TEST_CASE("under mpirun the command is the same, and one rank speaks") {
  if (skips_for_want_of_mpi()) return;
  Job job;
  REQUIRE_MESSAGE(job.run(3, job.training()) == 0, job.log());
  CHECK(job.times_said("training in") == 1);
  CHECK(job.times_said("\"time/batch\": 10") == 1);
  CHECK_MENTIONS(job.log(), "3 ranks");
  CHECK(fs::exists(job.directory / "run/checkpoints/ep2-ba10-rank2.safetensors"));
  CHECK(job.run(3, {stretto_program, "eval", "-f", job.directory / "run", "eval_batch_size=16"}) ==
        0);
  CHECK(job.times_said("\"samples\": 50") == 1);
}

TEST_CASE("under mpirun a wrong call is reported once, before training") {
  if (skips_for_want_of_mpi()) return;
  const Job job;
  CHECK(job.run(2, job.training({"train_batch_size=7"})) == 2);
  CHECK(job.times_said("2 ranks cannot divide a train_batch_size of 7") == 1);
  CHECK(job.run(2, job.with_second_rank("exec \"$@\" optimizers.sgd.lr=0.5")) == 2);
  CHECK(job.times_said("optimizers.sgd.lr is '0.01' on rank 0, and '0.5' on rank 1") == 1);
  CHECK(job.run(2, job.with_second_rank("exec \"$@\" no_such_key=1")) == 2);
  CHECK(job.times_said("error: rank 1: ") == 1);
  CHECK_MENTIONS(job.log(), "no_such_key");
  CHECK(!fs::exists(job.directory / "run"));
}

TEST_CASE("a signal to one rank saves the run, and a frozen rank ends it") {
  if (skips_for_want_of_mpi()) return;
  Job job;
  const Strings endless{"max_duration=1000000ep", "autoresume=true", "dist_timeout=3",
                        "save_num_checkpoints_to_keep=2"};
  const auto signalled = [&](const std::string& signal) {
    const std::string log = shell_word(job.directory / "log");
    return job.with_second_rank(
        fmt::format(
            "(until grep -q 'training in' {}; do sleep 0.1; done; kill -{} $$) & exec \"$@\"", log,
            signal),
        endless);
  };
  CHECK(job.run(2, signalled("TERM")) == 143);
  CHECK_MENTIONS(job.log(), "and saved");
  CHECK(job.run(2, signalled("STOP")) == 1);
  CHECK_MENTIONS(job.log(), "resuming from", "rank 0 has waited 3 seconds", "dist_timeout");
}

TEST_CASE("a program that runs MPI itself trains on the ranks that it chooses") {
  if (skips_for_want_of_mpi()) return;
  Job job;
  CHECK_MESSAGE(job.run(4, {this_program.parent_path() / "stretto_mpi_host"}) == 0, job.log());
  CHECK_MENTIONS(job.log(), fmt::format("counted {} samples", 2 * (3 * 8) + 2 * (5 * 8)));
}

TEST_CASE("a launcher that MPI cannot use is refused") {
  if (!fs::exists(stretto_program)) return;
  const Job job;
  Strings command = job.training();
  command.insert(command.begin(), {"env", "SLURM_STEP_NUM_TASKS=4"});
  CHECK(Process(command, job.directory / "log").wait() == 2);
  CHECK_MENTIONS(job.log(), STRETTO_HAS_MPI ? "--mpi=pmix" : "libopenmpi-dev");
  command.insert(command.begin() + 1, "STRETTO_ALONE=1");
  CHECK(Process(command, job.directory / "log").wait() == 0);
}

TEST_CASE("the processes of another launcher never train alone in silence") {
  {
    const Variable size("WORLD_SIZE", "2");
    CHECK(launched_ranks()->world_size() == 1);  // No launcher sets only that.
    const Variable rank("RANK", "0");
    CHECK_REFUSED(launched_ranks(), "WORLD_SIZE is 2", "torchrun", "mpirun", "STRETTO_ALONE=1");
    CHECK_REFUSED(Trainer(tiny_run("1ba")), "WORLD_SIZE is 2");
    const Variable alone("STRETTO_ALONE", "1");
    CHECK(launched_ranks()->world_size() == 1);
  }
  const Variable step("SLURM_STEP_NUM_TASKS", "1");
  const Variable one("WORLD_SIZE", "1");
  const Variable rank("RANK", "0");
  CHECK(launched_ranks()->world_size() == 1);
  const Variable size("PMI_SIZE", "4");
  CHECK_REFUSED(launched_ranks(), "PMI_SIZE is 4", "MPICH");
}

}  // namespace stretto::testing
