#include <dlfcn.h>
#include <sys/auxv.h>

#include "core/check.h"
#include "stretto/runtime/ranks.h"
#include "testing/resuming.h"
#include "testing/servers.h"

// Real processes, under Open MPI's mpirun and over Gloo. tests/ranks/two_hosts does the same across
// a network.
namespace stretto::testing {
namespace {

const fs::path this_program = fs::read_symlink("/proc/self/exe");
const std::string stretto_program = this_program.parent_path() / "../bin/stretto";

bool skips_for_want_of_mpi() {
  const bool is_missing = !STRETTO_HAS_MPI || !fs::exists(stretto_program);
  if (is_missing) skip("this build has no Open MPI, or no stretto program");
  return is_missing;
}

bool skips_for_want_of_gloo() {
  const bool is_missing = !STRETTO_HAS_GLOO || !fs::exists(stretto_program);
  if (is_missing) skip("this build has no Gloo, or no stretto program");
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

  /// As Kubernetes' operators start ranks: each by itself, with a few variables. `own` has a rank's
  /// further ones, or replaces them. Returns each one's exit status.
  std::vector<int> run_apart(const std::vector<Strings>& own, const Strings& command) const {
    fs::remove(directory / "log");
    const int port = free_port();
    std::list<Process> ranks;
    for (const Strings& variables : own) {
      Strings words =
          split(fmt::format("timeout 170 env ASAN_OPTIONS=detect_leaks=0 MASTER_ADDR=127.0.0.1 "
                            "MASTER_PORT={} WORLD_SIZE={} RANK={}",
                            port, own.size(), ranks.size()),
                ' ');
      words.insert(words.end(), variables.begin(), variables.end());
      words.insert(words.end(), command.begin(), command.end());
      ranks.emplace_back(words, directory / "log");
    }
    std::vector<int> statuses;
    for (Process& rank : ranks) statuses.push_back(rank.wait());
    return statuses;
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
        job.run(ranks, {this_program, "--no-colors",
                        "--source-file=*ranks/parity_test.cpp,*ranks/sharding_test.cpp"}) == 0,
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

TEST_CASE("collectives and sharding work over Gloo") {
  if (skips_for_want_of_gloo()) return;
  for (const int ranks : {3, 4}) {
    const Job job;
    const Strings tests{
        this_program, "--no-colors",
        "--test-case=collectives give*,a sharded ResNet*,replicas of*,ranks may use different*"};
    CHECK_MESSAGE(job.run_apart(std::vector<Strings>(ranks), tests) == std::vector(ranks, 0),
                  job.log());
  }
}

TEST_CASE("--ranks, plain srun and ranks that are started apart train as mpirun's do") {
  if (skips_for_want_of_gloo()) return;
  const Job job;
  const auto check_run = [&] {
    CHECK(job.times_said("\"time/batch\": 10") == 1);
    CHECK_MENTIONS(job.log(), "2 ranks");
    CHECK(fs::exists(job.directory / "run/checkpoints/ep2-ba10-rank1.safetensors"));
    fs::remove_all(job.directory / "run");
    fs::remove(job.directory / "log");
  };
  Strings command = job.training({"--ranks", "2", "zero_stage=3"});
  command.insert(command.begin(), {"env", "ASAN_OPTIONS=detect_leaks=0"});
  CHECK(Process(command, job.directory / "log").wait() == 0);
  check_run();
  // The bundle starts its program through the dynamic loader.
  Dl_info loader{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* base = reinterpret_cast<const void*>(getauxval(AT_BASE));
  REQUIRE(dladdr(base, &loader) != 0);
  command.insert(command.begin() + 2, loader.dli_fname);
  CHECK(Process(command, job.directory / "log").wait() == 0);
  check_run();
  // Each is a host of its own, and so has a replica.
  CHECK(job.run_apart({{"NODE_RANK=0"}, {"NODE_RANK=1"}},
                      job.training({"zero_stage=3", "zero_replicas=auto"})) == std::vector{0, 0});
  check_run();
  const auto task = [](const char* number) {
    return Strings{"RANK=", "MASTER_ADDR=", "SLURM_STEP_NUM_TASKS=2",
                   "SLURM_STEP_NODELIST=127.0.0.[1-2,7],x", number};
  };
  CHECK(job.run_apart({task("SLURM_PROCID=0"), task("SLURM_PROCID=1")}, job.training()) ==
        std::vector{0, 0});
  check_run();
}

TEST_CASE("over Gloo, every fault ends all ranks with its cause") {
  if (skips_for_want_of_gloo()) return;
  const Job job;
  const Strings brief = job.training({"dist_timeout=0.5"});
  CHECK(job.run_apart({{"RANK=1", "WORLD_SIZE=2"}}, brief) == std::vector{1});
  CHECK_MENTIONS(job.log(), "cannot reach the first rank", "MASTER_ADDR");
  CHECK(job.run_apart({{"WORLD_SIZE=2"}}, brief) == std::vector{1});
  CHECK_MENTIONS(job.log(), "rank 1 has not joined");
  CHECK(job.run_apart({{"WORLD_SIZE=2", "MASTER_ADDR="}}, brief) == std::vector{2});
  CHECK_MENTIONS(job.log(), "MASTER_ADDR", "STRETTO_ALONE=1");
  CHECK(job.run_apart({{}, {"WORLD_SIZE=3"}}, job.training({"dist_timeout=2"})) ==
        std::vector{2, 2});
  CHECK_MENTIONS(job.log(), "the number of ranks is");

  const auto second_does = [&](const std::string& script, const Strings& more) {
    return job.run_apart({{"OMPI_COMM_WORLD_RANK=0"}, {}}, job.with_second_rank(script, more));
  };
  CHECK(second_does("exec \"$@\" no_such_key=1", {}) == std::vector{2, 2});
  CHECK(job.times_said("error: rank 1: ") == 1);
  const auto signalled = [&](const std::string& signal) {
    return second_does(
        fmt::format("\"$@\" & until grep -q 'training in' {0}; do sleep 0.1; done; kill -{1} $!; "
                    "until grep -q 'error\\|saved' {0}; do sleep 0.1; done; kill -CONT $!; wait",
                    shell_word(job.directory / "log"), signal),
        {"max_duration=1000000ep", "autoresume=true", "dist_timeout=3", "zero_stage=3",
         "save_num_checkpoints_to_keep=2"})[0];
  };
  CHECK(signalled("TERM") == 143);
  CHECK(signalled("KILL") == 1);
  CHECK_MENTIONS(job.log(), "resuming from", "rank 1 has died");
  CHECK(signalled("STOP") == 1);
  CHECK_MENTIONS(job.log(), "resuming from", "rank 0 has waited 3 seconds");
}

TEST_CASE("the processes of another launcher never train alone in silence") {
  const Variable size("WORLD_SIZE", "2");
  CHECK(launched_ranks()->world_size() == 1);  // No launcher sets only that.
  const Variable others("PMI_SIZE", "4");
  CHECK_REFUSED(launched_ranks(), "PMI_SIZE is 4", "MPICH");
  const Variable rank("RANK", "0");
  const Variable alone("STRETTO_ALONE", "1");
  CHECK(launched_ranks()->world_size() == 1);
}

}  // namespace stretto::testing
