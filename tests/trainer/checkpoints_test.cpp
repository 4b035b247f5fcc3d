#include <sys/resource.h>

#include <csignal>

#include "stretto/nn/weights.h"
#include "testing/http_server.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

TrainerOptions saving_run(const TempDir& directory, const Time& max_duration) {
  TrainerOptions options = tiny_run(max_duration);
  options.optimizer = optim::sgd(options.model->parameters(), {.momentum = 0.9});
  options.save_folder = directory.path().string();
  options.save_filename = "b{batch:02}.safetensors";
  options.save_latest_filename.clear();
  return options;
}

TrainerOptions resuming_run(const TempDir& directory, const Time& max_duration) {
  TrainerOptions options = saving_run(directory, max_duration);
  options.autoresume = true;
  return options;
}

TrainerOptions loading(const std::string& path, bool weights_only = false) {
  TrainerOptions options = tiny_run("9ep");
  options.load_path = path;
  options.load_weights_only = weights_only;
  return options;
}

/// Makes writes past a size fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &previous_);
    const rlimit limit{bytes, previous_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &previous_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit previous_{};
};

}  // namespace

TEST_CASE("checkpoints come at each interval and at the end, one for each batch count") {
  const TempDir directory;
  TrainerOptions options = tiny_run("7ba");
  options.run_name = "../a";
  options.run_directory = directory.path();
  options.save_folder = "{run_name}";
  options.save_interval = "2ba";
  Trainer(options).fit();
  CHECK(files_in(directory / "_._a") ==
        Strings{"ep1-ba2-rank0.safetensors", "ep2-ba4-rank0.safetensors",
                "ep3-ba6-rank0.safetensors", "ep3-ba7-rank0.safetensors",
                "latest-rank0.safetensors"});
  CHECK(fs::read_symlink(directory / "_._a/latest-rank0.safetensors") ==
        "ep3-ba7-rank0.safetensors");

  options.save_folder = "asked";
  options.save_filename = "{epoch}/{RANK}-{sample}";
  options.save_when = [](const State& state, Event) { return state.timestamp.batch == 3; };
  Trainer(options).fit();
  CHECK(Trainer(loading(directory / "asked/1/0-12")).state().timestamp.batch == 3);
  options.save_filename = "{epoc}";
  CHECK_REFUSED(Trainer(options), "{epoc}", "did you mean 'epoch'");
}

TEST_CASE("nothing is overwritten unless that is asked for") {
  const TempDir directory;
  Trainer(saving_run(directory, "2ep")).fit();
  const std::string before = directory.read("b04.safetensors");
  TrainerOptions options = saving_run(directory, "1ep");
  CHECK_REFUSED(Trainer(options).fit(), "b04.safetensors", "save_overwrite", "autoresume");
  options.save_overwrite = true;
  Trainer(options).fit();
  CHECK(directory.read("b04.safetensors") == before);
  CHECK(Trainer(resuming_run(directory, "3ep")).state().timestamp.batch ==
        2);  // The last to be saved.
}

TEST_CASE("the last few are kept, across resumes, beside the best and a user's own copies") {
  const TempDir directory;
  const Doubles scores{0, 5, 9, 7, 9, 8, 1, 2, 3};
  int64_t batch = 0;
  const auto run = [&](const Time& length) {
    TrainerOptions options = resuming_run(directory, length);
    options.metrics = {metrics::mean_of(
        "Score", [&](const Tensor&, const Batch&) { return full({}, scores.at(batch)); },
        Comparison::greater)};
    options.callbacks = {
        on_event(Event::eval_start, [&](State& state, Logger&) { batch = state.timestamp.batch; })};
    options.eval_interval = "1ba";
    options.save_interval = "3ba";
    options.save_num_checkpoints_to_keep = 2;
    options.save_best_metric = "metrics/eval/Score";
    return options;
  };
  Trainer(run("3ba")).fit();
  CHECK(files_in(directory.path()) ==
        Strings{"b02.safetensors", "b03.safetensors", "best.safetensors"});
  fs::copy_file(directory / "b03.safetensors", directory / "mine.safetensors");
  fs::remove(directory / "best.safetensors");  // As if it had been killed before that link.
  Trainer(run("8ba")).fit();
  CHECK(files_in(directory.path()) ==
        Strings{"b06.safetensors", "b08.safetensors", "best.safetensors", "mine.safetensors"});
  CHECK(Trainer(loading(directory / "best.safetensors")).state().timestamp.batch == 2);

  TrainerOptions options = run("9ba");
  options.save_best_metric = "Scor";
  CHECK_REFUSED(Trainer(options), "save_best_metric", "did you mean 'Score'");
}

TEST_CASE("runs that share a folder, and a user's files in it, are left to themselves") {
  const TempDir directory;
  const auto run = [&](const std::string& name, const Time& length) {
    TrainerOptions options = resuming_run(directory, length);
    options.run_name = name;
    options.save_filename = "{run_name}-{batch}.safetensors";
    options.save_num_checkpoints_to_keep = 1;
    options.save_best_metric = "CrossEntropy";
    options.save_best_comp = Comparison::greater;  // So the first is the best.
    options.save_best_filename = "{run_name}-best.safetensors";
    return options;
  };
  directory.write("data.2024-01-01.tar.partial", "someone's download");
  Trainer(run("lr-2", "2ep")).fit();
  CHECK(Trainer(run("lr", "2ep")).state().resumed_from.empty());
  Trainer(run("lr", "2ep")).fit();
  fs::copy_file(directory / "lr-4.safetensors", directory / "lr-4-for the paper.safetensors");
  Trainer(run("lr", "3ep")).fit();
  CHECK(files_in(directory.path()) ==
        Strings{"data.2024-01-01.tar.partial", "lr-2-4.safetensors", "lr-2-best.safetensors",
                "lr-4-for the paper.safetensors", "lr-6.safetensors", "lr-best.safetensors"});
  CHECK(Trainer(loading(directory / "lr-best.safetensors")).state().timestamp.batch == 2);
  TrainerOptions third = run("third", "1ep");
  third.save_best_filename = "lr-best.safetensors";
  CHECK_REFUSED(Trainer(third).fit(), "another run's best");
  TrainerOptions unlucky = run("unlucky", "1ep");
  unlucky.callbacks = {on_event(Event::batch_end, [](State&, Logger&) { throw Error("gone"); })};
  CHECK_FAILS(Trainer(unlucky).fit(), "gone");
  const std::string unlucky_id = Trainer(unlucky).state().run_id;
  CHECK(Trainer(unlucky).state().run_id == unlucky_id);
  CHECK(Trainer(run("next", "1ep")).state().run_id != unlucky_id);

  const TempDir fresh;
  fs::copy_file(directory / "lr-6.safetensors", fresh / "pretrained.safetensors");
  CHECK(Trainer(resuming_run(fresh, "1ep")).state().resumed_from.empty());
}

TEST_CASE(
    "what was saved to be kept is never deleted, and a pause always leaves a whole checkpoint") {
  const TempDir directory;
  Trainer(saving_run(directory, "2ep")).fit();
  TrainerOptions options = resuming_run(directory, "4ep");
  options.save_num_checkpoints_to_keep = 1;
  Trainer(options).fit();
  CHECK(files_in(directory.path()) ==
        Strings{"b02.safetensors", "b04.safetensors", "b08.safetensors"});

  const TempDir other;
  options = saving_run(other, "4ep");
  options.save_weights_only = true;
  options.save_num_checkpoints_to_keep = 0;
  options.should_pause = [count = 0]() mutable { return ++count == 6; };
  Trainer paused(options);
  paused.fit();
  CHECK(Trainer(loading(paused.state().last_checkpoint)).state().timestamp.batch == 3);
}

TEST_CASE("each compression has its suffix and its magic, and resumes") {
  const std::map<Compression, std::pair<std::string, std::string>> kinds{
      {Compression::gzip, {".gz", "\x1F\x8B"}},
      {Compression::bzip2, {".bz2", "BZh"}},
      {Compression::lzma, {".xz", "\xFD\x37zXZ"}},
      {Compression::zstd, {".zst", "\x28\xB5\x2F\xFD"}}};
  for (const auto& [kind, marks] : kinds) {
    const TempDir directory;
    const std::string name = "b02.safetensors" + marks.first;
    TrainerOptions options = saving_run(directory, "1ep");
    options.save_compression = kind;
    Trainer(options).fit();
    const std::string bytes = directory.read(name);
    CHECK(bytes.starts_with(marks.second));
    CHECK(relative_error(all_weights(*Trainer(resuming_run(directory, "2ep")).state().model),
                         all_weights(*options.model)) == 0);
    CHECK_FAILS(Trainer(loading(directory.write("cut", bytes.substr(0, bytes.size() - 40)))),
                directory / "cut");
  }
}

TEST_CASE("weights alone load anywhere, and resume nothing") {
  const TempDir directory;
  TrainerOptions options = saving_run(directory, "1ep");
  options.save_weights_only = true;
  Trainer(options).fit();
  const nn::ModelPtr plain = tiny_run("1ep").model;
  nn::load_weights(*plain, directory / "b02.safetensors");
  CHECK(relative_error(all_weights(*plain), all_weights(*options.model)) == 0);
  CHECK_REFUSED(Trainer(loading(directory / "b02.safetensors")), "b02.safetensors",
                "load_weights_only");
  CHECK_REFUSED(Trainer(resuming_run(directory, "2ep")), "only weights");

  StateDict wrapped;
  for (const auto& [name, value] : plain->state_dict()) wrapped["module._orig_mod." + name] = value;
  save_safetensors(directory / "wrapped", wrapped);
  CHECK(relative_error(all_weights(*Trainer(loading(directory / "wrapped", true)).state().model),
                       all_weights(*plain)) == 0);

  options = loading(directory / "b02.safetensors", true);
  options.model = nn::classifier(
      nn::sequential({nn::linear({3, 3}), nn::relu(),
                      nn::linear({.in_features = 3, .out_features = 7, .bias = false})}));
  CHECK_REFUSED(Trainer(options), "b02.safetensors", "missing: 0.bias; 0.weight",
                "unexpected: 2.bias", "2.weight is [10, 3], but the model's is [7, 3]");
}

TEST_CASE("a checkpoint with any bit changed, or any part missing, is refused by name") {
  const TempDir directory;
  Trainer(saving_run(directory, "1ep")).fit();
  const std::string bytes = directory.read("b02.safetensors");
  for (size_t at = 0; at < bytes.size(); at += 5) {
    CAPTURE(at);
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ (1U << (at % 8)));
    CHECK_FAILS(Trainer(loading(directory.write("bad", changed))), directory / "bad");
    if (at % 100 == 0)
      CHECK_FAILS(Trainer(loading(directory.write("bad", bytes.substr(0, at)), true)),
                  directory / "bad");
  }
}

TEST_CASE("autoresume falls back past damaged checkpoints, but never past the last sound one") {
  const TempDir directory;
  Trainer(saving_run(directory, "3ep")).fit();
  std::string bytes = directory.read("b06.safetensors");
  bytes.back() ^= 1;
  directory.write("b06.safetensors", bytes);
  directory.write("b04.safetensors", bytes.substr(0, 500));
  directory.write("b08.safetensors.12-0.stretto-partial", "left by a kill");
  const Messages messages;
  CHECK(Trainer(resuming_run(directory, "3ep")).state().timestamp.batch == 2);
  CHECK_MENTIONS(messages.text, "b06.safetensors is damaged", "b04.safetensors: its header claims",
                 "falls back to b02.safetensors");
  CHECK(files_in(directory.path()) ==
        Strings{"b02.safetensors", "b04.safetensors.damaged", "b06.safetensors.damaged"});

  directory.write("b02.safetensors", "");
  CHECK_FAILS(Trainer(resuming_run(directory, "3ep")), "b02.safetensors", "No sound checkpoint");
  CHECK(fs::exists(directory / "b02.safetensors"));
}

TEST_CASE("a later format says which release it needs, and autoresume leaves it alone") {
  const TempDir directory;
  Trainer(saving_run(directory, "1ep")).fit();
  save_safetensors(directory / "b04.safetensors", {},
                   {{"stretto.format_version", "2"},
                    {"stretto.needs_release", "9.1.0"},
                    {"stretto.metadata_crc32", "02b69ee2"}});
  CHECK_REFUSED(Trainer(loading(directory / "b04.safetensors")), "b04.safetensors", "format 2",
                "Stretto 9.1.0 or later");
  CHECK_REFUSED(Trainer(resuming_run(directory, "3ep")), "Stretto 9.1.0 or later");
}

TEST_CASE("a save that fails stops the run, and the checkpoints before it stay") {
  const TempDir directory;
  for (const Compression compression : {Compression::none, Compression::gzip}) {
    Trainer(resuming_run(directory, "1ep")).fit();
    TrainerOptions options = resuming_run(directory, "50ep");
    options.save_compression = compression;
    options.save_num_checkpoints_to_keep = 1;
    std::string message;
    {
      const FileSizeLimit full_disk(300);
      message = message_of<Error>([&] { Trainer(options).fit(); });
    }
    CHECK_MENTIONS(message, "b04.safetensors", "was not saved", "File too large");
    CHECK(files_in(directory.path()) == Strings{"b02.safetensors"});
  }
  TrainerOptions options = resuming_run(directory, "2ep");
  options.save_interval = "1ba";
  options.callbacks = {on_event(Event::batch_end, [](State& state, Logger&) {
    fill_(state.model->state_dict().at("2.bias"), NAN);
  })};
  const Messages messages;
  CHECK_THROWS_AS(Trainer(options).fit(), Error);
  CHECK(files_in(directory.path()) == Strings{"b02.safetensors"});

  options.save_folder = directory / "b02.safetensors/below a file";
  CHECK_REFUSED(Trainer(options), "below a file", "Not a directory");
}

TEST_CASE("two trainers cannot share a folder, and a lock's file is no lock") {
  const TempDir directory;
  directory.write(".lock", "");
  {
    const Trainer first(saving_run(directory, "1ep"));
    TrainerOptions second = tiny_run("1ep");
    second.run_directory = directory.path();
    CHECK_REFUSED(Trainer(second), directory.path().string(), "in use");
  }
  TrainerOptions options = saving_run(directory, "1ep");
  options.run_directory = directory.path();
  Trainer(options).fit();
  CHECK(files_in(directory.path()) == Strings{"b02.safetensors"});
}

TEST_CASE("load_path may be a URL, whose secrets stay out of messages") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  TrainerOptions source = saving_run(directory, "1ep");
  source.save_compression = Compression::zstd;
  Trainer(source).fit();
  const std::string bytes = directory.read("b02.safetensors.zst");
  int attempts = 0;
  const HttpServer flaky([&](const Request&) {
    return ++attempts == 1 ? Reply{200, bytes.substr(0, 99), std::ssize(bytes) - 99}
                           : Reply{200, bytes};
  });
  TrainerOptions options = loading(flaky.url + "/c?token=secret");
  options.load_chunk_size = 1024;
  const Messages messages;
  CHECK(Trainer(options).state().resumed_from == flaky.url + "/c");
  CHECK(relative_error(all_weights(*options.model), all_weights(*source.model)) == 0);
  CHECK(messages.text.find("secret") == std::string::npos);

  const HttpServer absent(Reply{404});
  CHECK_REFUSED(Trainer(loading("http://me:secret@" + absent.url.substr(7) + "/c")),
                absent.url + "/c: the server answered 404");
  const HttpServer cut({200, bytes.substr(0, 99)});
  CHECK_FAILS(Trainer(loading(cut.url + "/c")), cut.url + "/c");
}

}  // namespace stretto::testing
