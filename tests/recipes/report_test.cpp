#include "stretto/cli/report.h"

#include <fmt/format.h>

#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

std::string row(double epoch, const std::string& key, const std::string& value,
                const char* end = "\n") {
  return fmt::format(R"({{"time/epoch": {}, "time/total": {}, "{}": {}}}{})", epoch, 10 * epoch,
                     key, value, end);
}

std::string two_rows(const char* end = "\n") {
  return row(0, "loss/train/total", "2", end) + row(3, "loss/train/total", "1", end);
}

std::string page_for(const std::string& metrics, const std::string& config = "") {
  const TempDir directory;
  directory.write("run/metrics.jsonl", metrics);
  if (!config.empty()) directory.write("run/config.yaml", config);
  recipes::write_report({directory / "run/"}, directory / "page.html");
  return directory.read("page.html");
}

}  // namespace

TEST_CASE("a report overlays runs against epochs and seconds") {
  const TempDir directory;
  directory.write("slow/metrics.jsonl", two_rows() + row(3, "metrics/eval/Accuracy", "0.5"));
  directory.write("fast/metrics.jsonl", row(1.5, "loss/train/total", "1.5"));
  recipes::write_report({directory / "slow", directory / "fast"}, directory / "page.html");
  const std::string page = directory.read("page.html");
  CHECK_MENTIONS(page, "Training loss by epoch", "Training loss by wall-clock time",
                 "Accuracy (eval) by epoch", "Accuracy (eval) by wall-clock time",
                 "<td>15.0<td>0.50");
  CHECK_REFUSED(recipes::write_report({directory / "slow"}, directory / "slow/metrics.jsonl"),
                "name an HTML file");
  // The one runs from corner to corner, and the other's point is in the middle.
  CHECK_MENTIONS(page, R"(points="58.0,12.0 532.0,284.0 ")", R"(points="295.0,148.0 ")");
  for (const char* outside : {"<script", "src=", "href=", "url("})
    CHECK(page.find(outside) == std::string::npos);
}

TEST_CASE("names and labels stay text") {
  const std::string page =
      page_for(row(1, "metrics/<i>/<b>", "1"),
               "run_name: \"</title><script>alert('x')</script>\\\"&{}\"\nalgorithms: [{<u>: {}}]");
  for (const char* markup : {"<script", "<i>", "<b>", "<u>"}) {
    CHECK(page.find(markup) == std::string::npos);
  }
  CHECK_MENTIONS(page, "&#60;script&#62;alert(&#39;x&#39;)", "&#34;&#38;{}", "&#60;u&#62;");
}

TEST_CASE("a log reads the same after an editor, or with its last line cut") {
  const std::string expected = page_for(two_rows());
  CHECK(page_for("\xEF\xBB\xBF" + two_rows("\r\n\r\n")) == expected);
  CHECK(page_for(two_rows() + row(3, "loss/train/total", "null", "")) == expected);
  const Messages messages;
  CHECK(page_for(two_rows() + R"({"time/ep)") == expected);
  CHECK_MENTIONS(messages.text, "metrics.jsonl:3", "cut short");
  CHECK_FAILS(page_for(two_rows() + "oops\n" + two_rows()), "metrics.jsonl:3", "'oops'");
  CHECK_FAILS(page_for(std::string(2'000'000, '[')), "metrics.jsonl:1", "limit");
}

TEST_CASE("empty, flat, wild and long runs make sound pages") {
  CHECK_MENTIONS(page_for(""), "Nothing has been logged");
  std::string many;
  for (int i = 0; i < 20'000; ++i) many += row(i, "loss/train/total", "1");
  for (const std::string& metrics :
       {row(0, "loss/train/total", "0"),
        row(0, "metrics/a", "-1e308") + row(1, "metrics/a", "1e308"), many}) {
    const std::string page = page_for(metrics);
    CHECK((page.find("nan") == std::string::npos && page.find("inf") == std::string::npos &&
           page.size() < 30'000));
  }
}

}  // namespace stretto::testing
