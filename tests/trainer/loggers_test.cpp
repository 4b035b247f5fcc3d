#include "support/text.h"
#include "testing/files.h"
#include "testing/golden.h"
#include "testing/training.h"

namespace stretto::testing {

using Doubles = std::vector<double>;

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
  CHECK(log->get_timeseries("metrics/train/Accuracy").at("batch").size() == 4);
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
  CHECK(rows == Strings{"0 0 0.0", "1 0 0.5", "2 1 1.0", "2 1 1.0", "3 1 1.5", "4 2 2.0"});
}

}  // namespace stretto::testing
