#include <cstring>

#include "stretto/cli/report.h"
#include "stretto/trainer/profiler.h"
#include "testing/resuming.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

/// The steps of the records that hold `tag`, in all the event files of a directory.
Integers steps_in_event_files(const TempDir& directory, const std::string& folder,
                              const std::string& tag) {
  Integers steps;
  for (const std::string& name : files_in(directory / folder)) {
    const std::string bytes = directory.read((fs::path(folder) / name).string());
    for (size_t at = 0; at < bytes.size();) {
      uint64_t length = 0;
      std::memcpy(&length, &bytes.at(at), sizeof(length));
      const std::string event = bytes.substr(at + 12, length);
      if (event.find(tag) != std::string::npos) steps.push_back(event.at(10));
      at += length + 16;
    }
  }
  return steps;
}

}  // namespace

TEST_CASE("the in-memory logger gives values with their times") {
  TrainerOptions options = tiny_run("2ep");
  const auto log = in_memory_logger();
  options.loggers = {log};
  options.compute_training_metrics = true;
  options.callbacks = {on_event(Event::batch_end, [](State& state, Logger& logger) {
    logger.log_metrics({{"mine", state.train_metric("CrossEntropy")}});
  })};
  const Doubles losses =
      observe_fit(options, Event::after_loss, [](State& state) { return state.loss.item(); });

  const auto loss = log->get_timeseries("loss/train/total");
  CHECK(loss.at("loss/train/total") == losses);
  CHECK((loss.at("batch") == Doubles{0, 1, 2, 3} && loss.at("epoch") == Doubles{0, 0, 1, 1}));
  CHECK(log->get_timeseries("metrics/eval/Accuracy").at("sample") == Doubles{8, 16});
  CHECK(log->get_timeseries("metrics/train/Accuracy").at("batch") == Doubles{0, 1, 2, 2, 3, 4});
  CHECK(log->get_timeseries("mine").at("batch") == Doubles{1, 2, 3, 4});
  CHECK(log->get_timeseries("mine").at("mine")[2] == doctest::Approx(losses[2]));
  CHECK_FAILS(log->get_timeseries("loss"), "'loss'", "loss/train/total");
}

TEST_CASE("metrics.jsonl has a flat row for each batch and each evaluation") {
  const TempDir directory;
  TrainerOptions options = tiny_run("2ep");
  options.loggers = {jsonl_logger(directory / "run/metrics.jsonl")};
  Trainer(options).fit();
  Strings rows;
  double seconds = 0;
  for (const std::string& line : split(trimmed(directory.read("run/metrics.jsonl")), '\n')) {
    const json row = json::parse(line);
    CHECK(row.contains("loss/train/total") != row.contains("metrics/eval/Accuracy"));
    CHECK(row.at("time/total") > std::exchange(seconds, row.at("time/total")));
    rows.push_back(join({row.at("time/batch").dump(), row.at("time/epoch").dump(),
                         row.at("time/fractional_epoch").dump()},
                        " "));
  }
  CHECK(rows == Strings{"0 0 0", "1 0 0.5", "2 1 1", "2 1 1", "3 1 1.5", "4 2 2"});
}

TEST_CASE("a resumed run cuts back only the log that its checkpoint marked") {
  const TempDir directory;
  Trainer(run_with_everything(directory.path(), "1ep")).fit();
  const std::string other(9000, 'x');
  directory.write("metrics.jsonl", other);
  TrainerOptions options = run_with_everything(directory.path(), "2ep");
  options.autoresume = true;
  const Messages messages;
  Trainer(options).fit();
  CHECK_MENTIONS(messages.text, "metrics.jsonl is not the log");
  CHECK(directory.read("metrics.jsonl").starts_with(other + "\n{\"time/batch\":3"));
}

TEST_CASE("a logger takes the values of its level and the coarser ones") {
  TrainerOptions options = tiny_run("2ep");
  const auto by_epoch = in_memory_logger();
  const auto by_fit = in_memory_logger();
  by_epoch->set_log_level(LogLevel::epoch);
  by_fit->set_log_level(LogLevel::fit);
  options.loggers = {by_epoch, by_fit};
  options.callbacks = {on_event(Event::batch_end, [](State&, Logger& logger) {
    logger.log_metrics({{"often", 1}});
    logger.log_metrics({{"important", 1}}, LogLevel::fit);
  })};
  Trainer(options).fit();
  CHECK(by_epoch->get_timeseries("metrics/eval/Accuracy").at("batch") == Doubles{2, 4});
  CHECK(by_fit->get_timeseries("metrics/eval/Accuracy").at("batch") == Doubles{4});
  CHECK(by_fit->get_timeseries("important").at("batch").size() == 4);
  CHECK_FAILS(by_epoch->get_timeseries("often"), "nothing has been logged");
  CHECK(by_fit->hyperparameters().at("optimizer.lr") == "0.1");
}

TEST_CASE("the console and file loggers write lines, in which text stays text") {
  const TempDir directory;
  TrainerOptions options = tiny_run("7ba");
  options.run_directory = directory.path();
  options.eval_interval = "9ep";
  options.loggers = {
      console_logger({.log_interval = "3ba", .stream = ConsoleStream::standard_output}),
      file_logger({.log_interval = 4})};
  options.callbacks = {on_event(Event::epoch_end, [](State& state, Logger& logger) {
    if (state.timestamp.epoch != 1) return;
    logger.log_metrics({{"two\nlines", 0.5}});
    std::cout << "printed " << 7 << '\n';
    send_message(Severity::warning, "mind this");
  })};
  {
    const Redirection out(STDOUT_FILENO, directory / "out");
    Trainer(options).fit();
    std::cout << "afterwards\n";
  }
  Strings starts;
  for (const std::string& line : split(directory.read("out"), '\n')) {
    if (!line.starts_with("[hyperparameter]")) starts.push_back(line.substr(0, line.find(':')));
  }
  CHECK(starts == Strings{"[epoch=0][batch=1]  loss/train/total", "printed 7",
                          "[epoch=1][batch=3]  loss/train/total",
                          "[epoch=2][batch=6]  loss/train/total",
                          "[epoch=3][batch=7]  loss/train/total",
                          "[epoch=3][batch=7]  metrics/eval/Accuracy", "afterwards", ""});
  const std::string log = directory.read("logs-rank0.txt");
  CHECK_MENTIONS(log, "[hyperparameter]: max_duration: 7ba\n",
                 "[metric][batch=4]: loss/train/total: ", "[metric][batch=2]: two\\x0alines: 0.5\n",
                 "[metric][batch=7]: metrics/eval/Accuracy", "[stdout]: printed 7\n",
                 "[warning]: mind this\n");
  CHECK(
      (log.find("[batch=1]") == std::string::npos && log.find("afterwards") == std::string::npos));
}

TEST_CASE("a program may have one tapped stream write into the other") {
  struct IntoErrors : std::streambuf {
    int_type overflow(int_type letter) override {
      return std::cerr.put(static_cast<char>(letter)) ? letter : EOF;
    }
  } relay;
  const TempDir directory;
  TrainerOptions options = tiny_run("1ba");
  options.loggers = {file_logger({.filename = directory / "log"})};
  options.callbacks = {on_event(Event::fit_end, [](State&, Logger&) { std::cout << "relayed\n"; })};
  {
    const Redirection errors(STDERR_FILENO, directory / "err");
    std::streambuf* original = std::cout.rdbuf(&relay);
    Trainer(options).fit();
    std::cout.rdbuf(original);
  }
  CHECK_MENTIONS(directory.read("log"), "[stdout]: relayed", "[stderr]: relayed");
}

TEST_CASE("event files have each step once, however often a run is resumed") {
  const TempDir directory;
  for (const int64_t last : {2, 5, 6, 0}) {
    TrainerOptions options = run_with_everything(directory.path());
    options.loggers = {tensorboard_logger({.log_dir = "events"})};
    options.callbacks = {on_event(Event::batch_end, [=](State& state, Logger&) {
      if (state.timestamp.batch == last) throw Error("the machine is gone");
    })};
    options.autoresume = true;
    CHECK(message_of<Error>([&] { Trainer(options).fit(); }).empty() == (last == 0));
  }
  CHECK(steps_in_event_files(directory, "events", "loss/train/total") ==
        Integers{0, 1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(steps_in_event_files(directory, "events", "metrics/eval/Accuracy") == Integers{3, 6, 9});
  // TensorBoard's own writer gives a record of 26 bytes this length and this checksum.
  CHECK(directory.read("events/" + files_in(directory / "events")[0])
            .starts_with(std::string("\x1a\0\0\0\0\0\0\0\x12\x9b\xd8\x2d", 12)));
}

TEST_CASE("a resumed run takes back half a row, and a report passes over one that is left") {
  for (const std::string& torn :
       {std::string(R"({"time/batch":1,"time/ep)"), std::string(9, '\0')}) {
    const TempDir directory;
    Trainer(run_with_everything(directory.path(), "1ep")).fit();
    const std::string first_row = split(directory.read("metrics.jsonl"), '\n')[0] + "\n";
    directory.write("metrics.jsonl", first_row + torn);
    TrainerOptions options = run_with_everything(directory.path(), "2ep");
    options.autoresume = true;
    const Messages messages;
    Trainer(options).fit();
    const std::string log = directory.read("metrics.jsonl");
    CHECK(log.starts_with(first_row + R"({"time/batch":3,)"));

    directory.write("metrics.jsonl", std::string(torn).append("\n").append(log));
    recipes::write_report({directory.path()}, directory / "report.html");
    CHECK_MENTIONS(messages.text, "metrics.jsonl:1", "cut short");
    CHECK_MENTIONS(directory.read("report.html"), "Accuracy");
  }
}

TEST_CASE("a URI is refused where a logger, the profiler or a report takes a path") {
  const std::string uri = "s3://bucket/logs";
  CHECK_REFUSED(jsonl_logger(uri), uri + " is a URI");
  CHECK_REFUSED(file_logger({.filename = uri}), "filename", uri + " is a URI");
  CHECK_REFUSED(tensorboard_logger({.log_dir = uri}), "log_dir", uri + " is a URI");
  CHECK_REFUSED(json_trace_handler({.folder = uri}), "folder", uri + " is a URI");
  CHECK_REFUSED(json_trace_handler({.merged_trace_filename = uri}), uri + " is a URI");
  CHECK_REFUSED(trace_table({.filename = uri}), uri + " is a URI");
  CHECK_REFUSED(recipes::write_report({"run"}, uri), uri + " is a URI");
}

}  // namespace stretto::testing
