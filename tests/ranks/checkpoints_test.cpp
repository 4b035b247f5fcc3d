#include <atomic>
#include <thread>

#include "core/check.h"
#include "testing/ranks.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

TrainerOptions saving_on(const CommunicatorPtr& ranks, const TempDir& directory, int stage) {
  TrainerOptions options = run_on(ranks, "6ba", DType::float64);
  options.optimizer = optim::adamw(options.model->parameters(), {.lr = 0.01, .eps = 1e-3});
  options.run_directory = directory.path();
  options.zero_stage = stage;
  options.save_folder = "saved";
  options.save_interval = "3ba";
  options.save_filename = "ba{batch}-rank{RANK}.safetensors";
  return options;
}

/// The first rank's weights, after a fit.
Tensor trained_on(int count, const std::function<TrainerOptions(const CommunicatorPtr&)>& make) {
  Tensor weights;
  on_threads(count, [&](const CommunicatorPtr& ranks) {
    const TrainerOptions options = make(ranks);
    Trainer(options).fit();
    if (ranks->rank() == 0) weights = all_weights(*options.model);
  });
  return weights;
}

Tensor continued_on(int count, int stage, const std::string& path) {
  const TempDir elsewhere;
  return trained_on(count, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = saving_on(ranks, elsewhere, stage);
    options.load_path = path;
    return options;
  });
}

Strings saved_in(const TempDir& directory) {
  Strings names = files_in(directory / "saved");
  std::erase(names, ".lock");
  return names;
}

}  // namespace

TEST_CASE("a sharded checkpoint goes on at any world size and stage") {
  const TempDir directory;
  const Tensor unbroken =
      trained_on(4, [&](const CommunicatorPtr& ranks) { return saving_on(ranks, directory, 2); });
  CHECK(saved_in(directory).size() == 9);
  const std::string path = directory / "saved/ba3-rank{rank}.safetensors";
  CHECK(relative_error(continued_on(4, 2, path), unbroken) == 0);
  for (const auto& [count, stage] : {std::pair(2, 1), {3, 0}, {1, 0}})
    CHECK(relative_error(continued_on(count, stage, path), unbroken) < 1e-12);

  CHECK_REFUSED(Trainer({.model = run_on(single_rank(), "1ba").model,
                         .load_path = directory / "saved/ba3-rank2.safetensors"}),
                "one rank's part", "{rank}");
  fs::remove(directory / "saved/ba3-rank2.safetensors");
  TrainerOptions options = run_on(single_rank(), "6ba", DType::float64);
  options.load_path = path;
  CHECK_REFUSED(Trainer(options), "is incomplete", "ba3-rank2");
  options.load_weights_only = true;
  CHECK_NOTHROW(Trainer{options});
}

TEST_CASE("a file with no name for each rank holds all their parts, as one process would save it") {
  const TempDir directory;
  const auto names_in = [&](const std::string& file) {
    std::map<std::string, std::string> shapes;
    for (const auto& [name, value] : load_safetensors(directory / file).tensors)
      shapes[name] = to_string(value.shape());
    return shapes;
  };
  const Tensor unbroken = trained_on(3, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = saving_on(ranks, directory, 1);
    options.save_filename = "ba{batch}.safetensors";
    return options;
  });
  CHECK(saved_in(directory) ==
        Strings{"ba3.safetensors", "ba6.safetensors", "latest-rank0.safetensors"});
  CHECK(relative_error(continued_on(3, 1, directory / "saved/ba3.safetensors"), unbroken) == 0);

  for (const int count : {1, 2}) {
    on_threads(count, [&](const CommunicatorPtr& ranks) {
      TrainerOptions options = run_on(ranks, "1ba");
      options.zero_stage = 2;
      Trainer trainer(options);
      trainer.fit();
      trainer.save_checkpoint(directory / ("on" + std::to_string(count)));
    });
  }
  CHECK(names_in("on2") == names_in("on1"));
}

TEST_CASE("autoresume gives each rank its own random numbers back, and passes over broken parts") {
  const auto dropping = [](const TempDir& directory) {
    return [&directory](const CommunicatorPtr& ranks) {
      TrainerOptions options = saving_on(ranks, directory, 1);
      options.sync_batch_norm = false;
      options.save_interval = "2ba";
      options.save_filename = "ba{batch}/rank{rank}.safetensors.gz";
      options.autoresume = true;
      options.callbacks = {on_event(Event::before_forward, [](State& state, Logger&) {
        state.batch.inputs = state.batch.inputs * bernoulli(state.batch.inputs.shape(), 0.8);
      })};
      return options;
    };
  };
  const TempDir directory;
  const Tensor unbroken = trained_on(2, dropping(directory));
  const auto part = [&](int batch) {
    return directory / fmt::format("saved/ba{}/rank1.safetensors.gz", batch);
  };
  fs::remove(part(6));
  fs::copy_file(part(2), part(4), fs::copy_options::overwrite_existing);
  const Messages messages;
  CHECK(relative_error(trained_on(2, dropping(directory)), unbroken) == 0);
  CHECK_MENTIONS(messages.text, "is missing", "belongs to another checkpoint", "after 2 batches");

  for (const char* name : {"ba6/rank0.safetensors.gz", "latest-rank0.safetensors.gz"}) {
    TrainerOptions options = run_on(single_rank(), "6ba", DType::float64);
    options.load_path = directory / (std::string("saved/") + name);
    CHECK(Trainer(options).state().timestamp.batch == 6);
  }
}

TEST_CASE("ranks draw different numbers, and order their data alike") {
  std::array<double, 2> drawn{};
  on_threads(2, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = run_on(ranks, "1ep");
    options.seed.reset();
    seed_all(100 + ranks->rank());
    const Tensor seen = zeros({}, {.dtype = DType::float64});
    options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
      drawn.at(ranks->rank()) = default_generator().uniform();
      if (state.timestamp.batch < 4 || ranks->rank() == 0) seen += sum(state.batch.inputs);
    })};
    Trainer(options).fit();
    ranks->all_reduce(seen);
    CHECK(std::abs(seen.item() - sum(pattern({37, 3, 6, 6}, 0)).item()) < 1e-4);
  });
  CHECK(drawn[0] != drawn[1]);
}

TEST_CASE("parts are deleted with their checkpoint, unless it is the best") {
  const TempDir directory;
  trained_on(2, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = saving_on(ranks, directory, 1);
    options.metrics = {metrics::mean_of(
        "Age", [age = 0.0](const Tensor&, const Batch&) mutable { return tensor({++age}); })};
    options.eval_interval = options.save_interval = "2ba";
    options.save_num_checkpoints_to_keep = 1;
    options.save_best_metric = "Age";
    options.save_best_comp = Comparison::less;
    return options;
  });
  CHECK(saved_in(directory) == Strings{"ba2-rank1.safetensors", "ba6-rank0.safetensors",
                                       "ba6-rank1.safetensors", "best.safetensors",
                                       "latest-rank0.safetensors"});
  CHECK(continued_on(1, 0, directory / "saved/best.safetensors").defined());
}

TEST_CASE("a save under an old name replaces no part that a checkpoint needs") {
  const TempDir directory;
  trained_on(2, [&](const CommunicatorPtr& ranks) { return saving_on(ranks, directory, 1); });
  fs::copy_file(directory / "saved/ba6-rank0.safetensors", directory / "saved/kept.safetensors");
  const std::string part = directory.read("saved/ba6-rank1.safetensors");
  const auto branch = [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = saving_on(ranks, directory, 1);
    options.optimizer = optim::adamw(options.model->parameters(), {.lr = 0.05});
    options.load_path = directory / "saved/ba3-rank0.safetensors";
    options.save_overwrite = true;
    return options;
  };
  trained_on(3, branch);
  const Tensor last = trained_on(2, branch);
  CHECK(directory.read("saved/ba6-rank1.safetensors") == part);
  CHECK(saved_in(directory).size() == 7);
  for (const char* name : {"ba6-rank0.safetensors", "kept.safetensors"}) {
    TrainerOptions options = run_on(single_rank(), "9ba", DType::float64);
    options.load_path = directory.path() / "saved" / name;
    CHECK(Trainer(options).state().timestamp.batch == 6);
    CHECK((relative_error(all_weights(*options.model), last) == 0) == (name[0] == 'b'));
  }
}

TEST_CASE("parts that the first rank cannot see are gathered into its file") {
  const TempDir directory;
  const Tensor unbroken = trained_on(2, [&](const CommunicatorPtr& ranks) {
    const auto hide = [&](const Collective&) {
      fs::remove(directory / "saved/ba3-rank1.safetensors");
    };
    return saving_on(ranks->rank() == 1 ? overheard(ranks, hide) : ranks, directory, 1);
  });
  CHECK(relative_error(continued_on(2, 1, directory / "saved/ba3-rank0.safetensors"), unbroken) ==
        0);
}

TEST_CASE("while the first rank writes a checkpoint, the others keep hearing from it") {
  struct SlowDisk : LoggerDestination {
    void log_metrics(const LogRecord& /*record*/) override {}
    void sync() const override {
      const int64_t wanted = *calls + 20;
      for (int look = 0; *calls < wanted && look < 10'000; ++look)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      require(*calls >= wanted, "the other rank is left waiting");
    }
    std::shared_ptr<std::atomic<int64_t>> calls = std::make_shared<std::atomic<int64_t>>();
  };
  const TempDir directory;
  const auto disk = std::make_shared<SlowDisk>();
  trained_on(2, [&](const CommunicatorPtr& ranks) {
    const auto count = [&, rank = ranks->rank()](const Collective&) { *disk->calls += rank; };
    TrainerOptions options = saving_on(overheard(ranks, count), directory, 0);
    options.loggers = {disk};
    options.dist_timeout = 0.01;  // It sets the pace. These ranks do not enforce it.
    return options;
  });
  CHECK(fs::exists(directory / "saved/ba6-rank0.safetensors"));
}

TEST_CASE("a save that is due when an evaluation is paused is made by all ranks") {
  const TempDir directory;
  on_threads(2, [&](const CommunicatorPtr& ranks) {
    TrainerOptions options = saving_on(ranks, directory, 1);
    bool pauses = false;
    options.eval_interval = "3ba";
    options.callbacks = {on_event(Event::eval_start, [&](State&, Logger&) { pauses = true; })};
    options.should_pause = [&] { return pauses; };
    Trainer trainer(options);
    trainer.fit();
    trainer.start_fit({});
    trainer.close();
    CHECK(trainer.state().timestamp.batch == 3);
  });
}

TEST_CASE("a file that the first rank cannot write is an error for all") {
  const TempDir directory;
  const fs::path blocked = fs::path(directory.write("file", "")) / "checkpoint";
  const Strings errors = errors_on_threads(2, [&](const CommunicatorPtr& ranks) {
    Trainer trainer(run_on(ranks, "1ba"));
    if (ranks->rank() == 0) CHECK_THROWS(trainer.save_checkpoint(blocked));
    if (ranks->rank() == 1) trainer.save_checkpoint(blocked);
  });
  CHECK_MENTIONS(errors[1], "rank 0: ", "file");
}

TEST_CASE("a part that cannot be written fails every rank, and leaves the last checkpoint") {
  const TempDir directory;
  fs::create_directories(directory / "saved/ba6-rank1.safetensors/in the way");
  const Strings errors = errors_on_threads(
      2, [&](const CommunicatorPtr& ranks) { Trainer(saving_on(ranks, directory, 1)).fit(); });
  CHECK_MENTIONS(errors[0], "rank 1: ", "ba6-rank1");
  CHECK(!fs::exists(directory / "saved/ba6-rank0.safetensors"));
  CHECK(fs::read_symlink(directory / "saved/latest-rank0.safetensors") == "ba3-rank0.safetensors");
}

}  // namespace stretto::testing
