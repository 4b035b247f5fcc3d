#include <set>

#include "testing/checks.h"
#include "testing/golden.h"

namespace stretto::testing {
namespace {

optim::ScheduleClock at_batch(int64_t batch, const Time& max_duration, double ratio = 1) {
  return {{.epoch = batch / 5, .batch = batch, .sample = batch * 8}, max_duration, 5, ratio};
}

}  // namespace

TEST_CASE("all 13 schedulers give Composer's factors") {
  const recipes::Registry registry = recipes::builtin_registry();
  std::set<std::string> names;
  for (const json& expected : read_golden("schedulers")) {
    INFO(expected.dump());
    names.insert(expected["name"]);
    const optim::Scheduler scheduler = make_component(registry.schedulers, expected);
    int64_t batch = 0;
    for (const double factor : expected["factors"]) {
      const auto clock =
          at_batch(batch++, expected["max_duration"].get<std::string>(), expected["ratio"]);
      CHECK(scheduler(clock) == doctest::Approx(factor).epsilon(1e-10));
    }
  }
  CHECK(names.size() == 13);
}

TEST_CASE("a scaled warm-up ends where it reaches the full rate") {
  const auto scheduler = optim::linear_with_warmup({.t_warmup = "8ba", .scale_warmup = true});
  CHECK(scheduler(at_batch(2, "12ba", 0.5)) == 0.5);
  CHECK(scheduler(at_batch(4, "12ba", 0.5)) == 1);
  CHECK(scheduler(at_batch(6, "12ba", 0.5)) == 0.75);
}

TEST_CASE("several schedules multiply") {
  CHECK(optim::product({optim::constant({.alpha = 0.5}), optim::linear()})(at_batch(5, "2ep")) ==
        0.25);
}

TEST_CASE("schedules that make no sense are refused") {
  const optim::ScheduleClock clock = at_batch(0, "4ep");
  CHECK_REFUSED(optim::step({}), "step_size", "greater than 0");
  CHECK_REFUSED(optim::step({.step_size = "0.01dur"})(clock), "less than one step");
  CHECK_REFUSED(optim::linear({.t_max = "5sec"})(clock), "5sec");
  CHECK_REFUSED(optim::linear()({.max_duration = "1ep"}), "batches in an epoch");
  CHECK_REFUSED(optim::linear_with_warmup({.t_warmup = "8sp"})(clock), "8sp", "same thing");
  CHECK_REFUSED(optim::linear_with_warmup({.t_warmup = "1ep", .t_max = "3ep"})(clock), "shorter",
                "4ep");
}

}  // namespace stretto::testing
