#include "stretto/core/time.h"

#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("times are read as people write them") {
  for (const char* text : {"3ep", "3EP", " 3 Ep ", "3", "3.0ep", "0.3e1ep"}) {
    CHECK(Time(text) == Time(3, TimeUnit::epoch));
  }
  CHECK(Time("3e4tok") == Time(30'000, TimeUnit::token));
  CHECK(Time("10_000ba").count() == 10'000);
  CHECK(Time("1h2m3s") == Time("3723sec"));
  CHECK(Time("90m") == Time("5400sec"));
  for (const char* text : {"7ba", "12sp", "0.25dur", "2iter", "9sec"}) {
    CHECK(to_string(Time(text)) == text);
  }
}

TEST_CASE("what is not a time is refused") {
  CHECK_REFUSED(Time("1.5ep"), "1.5ep", "whole");
  CHECK_REFUSED(Time("1e99ba"), "too large");
  for (const char* text : {"", "ep", "3epochs", "three", "nanep", "infdur", "3s2m", "1,5dur"}) {
    CHECK_REFUSED(Time(text), "is not a time", text);
  }
}

TEST_CASE("arithmetic keeps units, and truncates all but fractions of the run") {
  CHECK(Time("3ep") + "2ep" - "1ep" == Time("4ep"));
  CHECK(Time("7ba") % "4ba" == Time("3ba"));
  CHECK(Time("1ep") / Time("4ep") == Time("0.25dur"));
  CHECK(Time("7ba") * 0.5 == Time("3ba"));
  CHECK(Time("7ba") / 2 == Time("3ba"));
  CHECK(Time("0.5dur") * Time("7sp") == Time("3sp"));
  CHECK(Time("0.5dur") * 0.5 == Time("0.25dur"));
  CHECK(Time("2ep") < Time("3ep"));
  CHECK_FAILS(Time("2ep") < Time("3ba"), "2ep", "3ba");
  CHECK_FAILS(Time("2ep") * Time("3ep"), "dur");
  CHECK_FAILS(Time("2ep") / 0.0, "zero");
}

TEST_CASE("a timestamp counts finished work") {
  Timestamp now;
  now.finish_batch(8, 80, 1.5);
  now.finish_epoch();
  now.finish_batch(4, 40, 1);
  CHECK(now == Timestamp{0, 1, 2, 12, 120, 1, 120, 1, 4, 40, 2.5, 2.5, 1, 1});
  CHECK((now.get(TimeUnit::sample) == Time("12sp") && now.get(TimeUnit::second) == Time("2sec")));
  now.finish_iteration();
  CHECK((now.iteration == 1 && now.epoch_in_iteration == 0 && now.token_in_iteration == 0));
  CHECK_FAILS(now.get(TimeUnit::duration), "dur");
}

}  // namespace stretto::testing
