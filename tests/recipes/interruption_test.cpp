#include <spawn.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "stretto/recipes/recipe.h"
#include "testing/resuming.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

constexpr const char* hardy_recipe = R"(
model: {resnet_cifar: {model_name: resnet_20}}
train_dataset: {cifar10: {augment: true, shuffle: true, drop_last: false}}
val_dataset: cifar10
optimizers: {decoupled_sgdw: {lr: 0.02, momentum: 0.9, weight_decay: 1e-4}}
schedulers: {cosine_decay_with_warmup: {t_warmup: 1ep}}
algorithms: [label_smoothing, blurpool, {progressive_resizing: {mode: crop}}]
callbacks: lr_monitor
max_duration: 4ep
train_batch_size: 7
device_train_microbatch_size: 4
save_interval: 3ba
save_num_checkpoints_to_keep: 2
autoresume: true
device: cpu
)";

fs::path program_path() {
  return fs::read_symlink("/proc/self/exe").parent_path() / "../bin/stretto";
}

enum class Streams : uint8_t { to_a_file, closed, to_a_broken_pipe };

/// `stretto train`, as a process of its own.
class Training {
 public:
  Training(const TempDir& directory, const std::string& run, const Strings& more = {},
           Streams streams = Streams::to_a_file)
      : directory_(directory), run_(run) {
    Strings arguments{program_path(), "train",          "-f",        directory / "recipe.yaml",
                      "--datadir",    directory.path(), "--run-dir", directory / run};
    arguments.insert(arguments.end(), more.begin(), more.end());
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (directory / "output").c_str(),
                                     O_WRONLY | O_CREAT | O_APPEND, 0600);
    std::array<int, 2> ends{};
    REQUIRE(pipe2(ends.data(), O_CLOEXEC) == 0);
    close(ends[0]);
    if (streams == Streams::to_a_broken_pipe)
      posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    for (int descriptor = 0; streams == Streams::closed && descriptor <= STDERR_FILENO;
         ++descriptor)
      posix_spawn_file_actions_addclose(&actions, descriptor);
    REQUIRE(posix_spawn(&process_, argv[0], &actions, nullptr, argv.data(), environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  }
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  ~Training() { end_with(SIGKILL); }

  /// Returns false if the process ends first.
  bool wait_until(const std::function<bool()>& condition) {
    while (!condition()) {
      if (has_ended(WNOHANG)) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return true;
  }

  /// The status, as a shell gives it. Signal 0 only waits.
  int end_with(int signal) {
    if (status_ < 0) kill(process_, signal);
    has_ended(0);
    return status_;
  }
  void send(int signal) const { kill(process_, signal); }

  int64_t log_bytes() const {
    std::error_code error;
    const auto size =
        static_cast<int64_t>(fs::file_size(directory_ / (run_ + "/metrics.jsonl"), error));
    return error ? 0 : size;
  }

  bool is_saving() const {
    std::error_code ignored;
    return std::ranges::any_of(
        fs::directory_iterator(directory_ / (run_ + "/checkpoints"), ignored),
        [&](const auto& entry) {
          return entry.path().filename().string().find("." + std::to_string(process_) + "-") !=
                 std::string::npos;
        });
  }

 private:
  bool has_ended(int flags) {
    int status = 0;
    if (status_ < 0 && waitpid(process_, &status, flags) == process_)
      status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return status_ >= 0;
  }

  const TempDir& directory_;
  std::string run_;
  pid_t process_ = 0;
  int status_ = -1;
};

/// Returns false, and says why, if there is no program to run.
bool set_up_runs(const TempDir& directory) {
  if (!fs::exists(program_path())) {
    skip("this build has no stretto program");
    return false;
  }
  write_cifar10(directory, ".", 8);
  directory.write("recipe.yaml", hardy_recipe);
  return true;
}

/// The interrupted run drew its own seed, and kept it.
void check_like_an_unbroken_run(const TempDir& directory) {
  REQUIRE_MESSAGE(Training(directory, "broken").end_with(0) == 0, directory.read("output"));
  REQUIRE(Training(directory, "whole",
                   {"seed=" + recipes::Recipe::load(directory / "broken/config.yaml").get("seed")})
              .end_with(0) == 0);
  CHECK((directory.read("broken/weights.safetensors") ==
         directory.read("whole/weights.safetensors")));
  CHECK(timeless_rows(directory.read("broken/metrics.jsonl")) ==
        timeless_rows(directory.read("whole/metrics.jsonl")));
  CHECK(files_in(directory / "broken") == files_in(directory / "whole"));
  CHECK(directory.read("output").find("differs") == std::string::npos);
}

}  // namespace

TEST_CASE(
    "a run that is killed again and again, in saves too, ends with the bits of an unbroken one") {
  const TempDir directory;
  if (!set_up_runs(directory)) return;
  Generator random(1);
  for (int life = 0; life < 6; ++life) {
    Training training(directory, "broken");
    const int64_t goal = training.log_bytes() + 1 + random.below(1500);
    const auto is_time = [&] {
      return life % 2 == 1 ? training.is_saving() : training.log_bytes() >= goal;
    };
    if (training.wait_until(is_time)) training.end_with(SIGKILL);
  }
  check_like_an_unbroken_run(directory);
  CHECK(files_in(directory / "broken/checkpoints") == files_in(directory / "whole/checkpoints"));
}

TEST_CASE("SIGTERM and SIGINT make a run save and exit, and no other can enter meanwhile") {
  const TempDir directory;
  if (!set_up_runs(directory)) return;
  for (const int signal : {SIGTERM, SIGINT}) {
    Training training(directory, "broken", {"save_interval=0"});
    const int64_t before = training.log_bytes();
    REQUIRE(training.wait_until([&] { return training.log_bytes() > before; }));
    training.send(SIGSTOP);
    if (signal == SIGTERM) CHECK(Training(directory, "broken").end_with(0) == 2);
    training.send(signal);
    CHECK(training.end_with(SIGCONT) == 128 + signal);
  }
  CHECK_MENTIONS(directory.read("output"), "in use by another run", "stopped after",
                 "autoresume=true", "resuming from");
  check_like_an_unbroken_run(directory);
}

TEST_CASE(
    "autoresume finishes, repeats a finished run's result, trains longer, and spares other files") {
  const Shell shell;
  const Outcome first =
      shell.train({"run_name=a", "max_duration=3ep", "algorithms=label_smoothing"});
  CHECK(files_in("runs/a") == Strings{"checkpoints", "config.yaml", "metrics.jsonl", "report.html",
                                      "review.json", "weights.safetensors"});
  CHECK(files_in("runs/a/checkpoints") == Strings{"ep2-ba4-rank0.safetensors",
                                                  "ep3-ba6-rank0.safetensors",
                                                  "latest-rank0.safetensors"});
  fs::remove("runs/a/weights.safetensors");
  const Outcome again = shell.run({"train", "-f", "runs/a/config.yaml", "autoresume=true"});
  CHECK((again.status == 0 && again.out == first.out && fs::exists("runs/a/weights.safetensors")));

  const Outcome longer =
      shell.train({"run_name=a", "autoresume=true", "max_duration=4ep", "optimizers.sgd.lr=0.01"});
  CHECK(json::parse(longer.out)["time/batch"] == 8);
  CHECK_MENTIONS(longer.err, "max_duration: 3ep -> 4ep", "optimizer.lr: 0.1 -> 0.01",
                 "algorithms: LabelSmoothing -> none");
  CHECK(longer.err.find("smoothing: 0.1") == std::string::npos);

  const std::string config = shell.directory.read("runs/a/config.yaml");
  CHECK_MENTIONS(config, "save_folder: checkpoints", "save_num_checkpoints_to_keep: 2");
  CHECK_MENTIONS(shell.train({"run_name=a", "autoresume=true", "max_duration=4ep"}).err,
                 "already finished");
  CHECK(shell.train({"run_name=a", "autoresume=true", "max_duration=2ep"}).status == 2);
  CHECK_MENTIONS(shell.train({"run_name=a", "autoresume=true", "save_folder=other"}).err,
                 "was given save_folder=checkpoints");
  CHECK((shell.directory.read("runs/a/config.yaml") == config));

  fs::remove_all("runs/a/checkpoints");
  CHECK(shell.train({"run_name=a", "autoresume=true", "max_duration=4ep"}).status == 0);
  CHECK(shell.train({"run_name=a", "autoresume=true", "max_duration=9ep"}).status == 2);
  fs::remove("runs/a/weights.safetensors");
  CHECK_MENTIONS(shell.train({"run_name=a", "autoresume=true"}).err, "starts again",
                 "runs/a/metrics-");
  CHECK(timeless_rows(shell.directory.read("runs/a/metrics.jsonl")).size() == 3);

  CHECK(
      shell.train({"run_name=all", "max_duration=3ep", "save_num_checkpoints_to_keep=-1"}).status ==
      0);
  CHECK(files_in("runs/all/checkpoints").size() == 4);
  CHECK_MENTIONS(shell.train({"autoresume=true"}).err, "run_name", "--run-dir");
  shell.directory.write("config.yaml", "mine");
  CHECK(shell.train({"autoresume=true", "--run-dir", "."}).status == 2);
  CHECK(shell.directory.read("config.yaml") == "mine");
}

TEST_CASE("a hang-up saves the run, even if nothing reads its messages any more") {
  const TempDir directory;
  if (!set_up_runs(directory)) return;
  Training training(directory, "run", {"max_duration=9999ep", "save_interval=1h"},
                    Streams::to_a_broken_pipe);
  REQUIRE(training.wait_until([&] { return training.log_bytes() > 0; }));
  CHECK(training.end_with(SIGHUP) == 128 + SIGHUP);
  CHECK(fs::exists(directory / "run/checkpoints/latest-rank0.safetensors"));
}

TEST_CASE("with its standard streams closed, a run writes no message into its own files") {
  const TempDir directory;
  if (!set_up_runs(directory)) return;
  CHECK(Training(directory, "run", {"max_duration=2ba"}, Streams::closed).end_with(0) == 0);
  CHECK(timeless_rows(directory.read("run/metrics.jsonl")).size() >= 3);
}

TEST_CASE("a conversion that is signalled takes back its shards") {
  const Shell shell;
  std::string rows;
  for (int i = 0; i < 20'000; ++i) rows += "{\"x\": 1}\n";
  shell.directory.write("rows.jsonl", rows);
  const std::jthread signaller([&](const std::stop_token& stop) {
    while (!stop.stop_requested() && !fs::exists(shell.directory / "out/shard.00000.mds"))
      std::this_thread::yield();
    if (!stop.stop_requested()) kill(getpid(), SIGTERM);
  });
  CHECK(
      shell.run({"data", "convert", "jsonl", "rows.jsonl", "out", "--size-limit", "1kb"}).status ==
      128 + SIGTERM);
  CHECK((!fs::exists("out") || fs::is_empty("out")));
}

}  // namespace stretto::testing
