#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "io/uri.h"
#include "report/chart.h"
#include "report/review.h"
#include "report/summary.h"
#include "stretto/cli/report.h"
#include "trainer/sample_answers.h"

namespace stretto::recipes {
namespace {

using Runs = std::vector<RunHistory>;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>Stretto report</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1180px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; }
h2 { font-size: 1.15rem; margin-top: 2rem; overflow-wrap: anywhere; }
h3 { font-size: 1rem; margin-bottom: .4rem; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 26rem), 1fr)); gap: 1rem; margin-bottom: 1.5rem; }
.card { border: 1px solid #8884; border-radius: 8px; padding: 1rem; }
.card h2 { margin: 0 0 .5rem; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .25rem 1rem; margin: 0; }
dt, small { opacity: .7; }
dd { margin: 0; overflow-wrap: anywhere; }
.runs, .wide { overflow-x: auto; margin-bottom: 1.5rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .4rem .7rem; text-align: right; border-bottom: 1px solid #8884; }
.runs tr > :nth-child(-n + 2), .settings tr > * { text-align: left; min-width: 10rem; overflow-wrap: anywhere; }
.scores tr > * { padding: .3rem .5rem; }
.scores tr > :first-child { text-align: left; min-width: 5rem; overflow-wrap: anywhere; }
.tables { display: flex; flex-wrap: wrap; gap: 0 2.5rem; }
.tables > div { flex: 1 1 auto; min-width: 0; max-width: 100%; }
.tables p { margin: 0 0 .5rem; }
.matrix { width: auto; font-size: 13px; }
.matrix tr > * { padding: .3rem; min-width: 1.6rem; text-align: center; border: 1px solid #8883; }
.matrix tr > :first-child { text-align: right; max-width: 10rem; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.matrix th { font-weight: 500; }
.matrix th[scope=col] { vertical-align: bottom; }
.matrix span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg; max-height: 10rem; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.colour { display: inline-block; width: .9em; height: .9em; margin-right: .4rem; border: 1px solid #888; }
.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr)); gap: 1rem; font-size: 13px; }
.mistakes.texts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 20rem), 1fr)); }
.mistakes.masks { grid-template-columns: repeat(auto-fill, minmax(min(100%, 32rem), 1fr)); }
.mistakes figure > div { display: flex; gap: 2px; }
.mistakes img { flex: 1; min-width: 0; aspect-ratio: 1; object-fit: contain; background: #8882; }
.mistakes.masks img { aspect-ratio: auto; }
.mistakes figcaption { font-weight: normal; margin-top: .25rem; }
.mistakes small { display: block; font-size: 11px; }
blockquote { margin: 0; padding: .5rem; background: #8882; border-radius: 4px; white-space: pre-wrap; overflow-wrap: anywhere; }
.swatch { width: 28px; height: 10px; margin-right: .5rem; }
.charts { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 1.5rem; }
@media (max-width: 760px) { .charts { grid-template-columns: minmax(0, 1fr); } }
figure { margin: 0; }
figcaption { font-weight: 600; overflow-wrap: anywhere; }
text { fill: currentColor; font-size: 13px; }
.answers td { white-space: pre-wrap; vertical-align: top; }
.answers tr > * { text-align: left; width: 25%; min-width: 12rem; overflow-wrap: anywhere; }
.grid path { stroke: #8884; }
</style>
<h1>Stretto report</h1>
)";

/// The loss comes first, as its key sorts before those of the metrics.
std::set<std::string> keys_of(const Runs& runs) {
  std::set<std::string> keys;
  for (const RunHistory& run : runs) {
    for (const auto& entry : run.series) keys.insert(entry.first);
  }
  return keys;
}

std::string summary_table(const Runs& runs) {
  const std::set<std::string> keys = keys_of(runs);
  std::string html =
      R"(<div class="runs"><table><tr><th>Run<th>Algorithms<th>Epochs<th>Seconds<th>Time against the first)";
  for (const std::string& key : keys) html += "<th>" + escaped(title_of(key));
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunHistory& run = runs[i];
    html += fmt::format(
        "\n<tr><td>{}{}<td>{}<td>{:.3g}<td>{:.1f}<td>{}", swatch(i), escaped(run.name),
        escaped(run.algorithms), run.epochs, run.seconds,
        runs[0].seconds > 0 ? fmt::format("{:.2f}", run.seconds / runs[0].seconds) : "");
    for (const std::string& key : keys) {
      html += run.series.contains(key) ? fmt::format("<td>{:#.4g}", final_value(run, key)) : "<td>";
    }
  }
  return html + "\n</table></div>\n";
}

std::string answer_tables(const Runs& runs) {
  std::string html;
  for (const RunHistory& run : runs) {
    const std::vector<SampleAnswer> answers = read_sample_answers(run.directory);
    if (answers.empty()) continue;
    html += fmt::format(
        R"(<h2>Held-out answers of {}</h2><div class="runs"><table class="answers"><tr><th>Question<th>In the data<th>Before<th>After)",
        escaped(run.name));
    for (const auto& [question, wanted, before, after] : answers)
      html += fmt::format("<tr><td>{}<td>{}<td>{}<td>{}</tr>\n", escaped(question), escaped(wanted),
                          escaped(before), escaped(after));
    html += "</table></div>\n";
  }
  return html;
}

/// A mean over a window around each point, which unlike a running one does not lag.
std::vector<Point> smoothed(const std::vector<Point>& points) {
  const int64_t reach = std::max<int64_t>(std::ssize(points) / 40, 2);
  std::vector<Point> result = points;
  double total = 0;
  for (int64_t i = 0, first = 0, end = 0; i < std::ssize(points); ++i) {
    while (end < std::min(i + reach + 1, std::ssize(points))) total += points[end++].y;
    while (first < i - reach) total -= points[first++].y;
    result[i].y = total / static_cast<double>(end - first);
  }
  return result;
}

/// An empty `key` is for the learning rate.
std::string figure(const Runs& runs, const std::string& key, bool against_time) {
  constexpr size_t least_to_smooth = 20;
  Chart chart{(key.empty() ? "Learning rate" : title_of(key)) +
                  (against_time ? " by wall-clock time" : " by epoch"),
              against_time ? "seconds" : "epochs",
              {}};
  for (size_t i = 0; i < runs.size(); ++i) {
    if (key.empty() ? runs[i].rates.empty() : !runs[i].series.contains(key)) continue;
    Curve curve{i, runs[i].name, {}};
    for (const Measurement& at : key.empty() ? runs[i].rates : runs[i].series.at(key))
      curve.points.push_back({against_time ? at.seconds : at.epochs, at.value});
    if (key == loss_key && curve.points.size() >= least_to_smooth) {
      chart.curves.push_back({i, curve.name, curve.points, true});
      curve.points = smoothed(curve.points);
    }
    chart.curves.push_back(curve);
  }
  if (chart.curves.empty()) return {};
  return fmt::format("<figure><figcaption>{}</figcaption>\n{}</figure>\n", escaped(chart.title),
                     to_svg(chart));
}

void tell_names_apart(Runs& runs) {
  const Runs original = runs;
  for (RunHistory& run : runs) {
    if (std::ranges::count(original, run.name, &RunHistory::name) > 1) {
      run.name += " (" + run.directory.string() + ")";
    }
  }
}

}  // namespace

void write_report(const std::vector<std::filesystem::path>& run_directories,
                  const std::filesystem::path& output) {
  require<UsageError>(!run_directories.empty(), "report: there are no runs");
  data::require_path("report: the output", output.native());
  const std::filesystem::path target = expand_home(output);
  const std::string kind = target.extension().string();
  require<UsageError>(!std::filesystem::is_directory(target) && kind != ".jsonl" &&
                          kind != ".yaml" && kind != ".safetensors",
                      "report: {} is a directory or a run's data; name an HTML file",
                      target.string());
  Runs runs;
  for (const std::filesystem::path& directory : run_directories) {
    runs.push_back(read_run(directory));
  }
  tell_names_apart(runs);
  // Time tells runs apart, and of one run says little that its epochs do not.
  std::string figures;
  for (const std::string& key : keys_of(runs)) {
    figures += figure(runs, key, false) + (runs.size() > 1 ? figure(runs, key, true) : "");
    if (runs.size() == 1 && key == loss_key) figures += figure(runs, "", false);
  }
  if (runs.size() > 1) figures += figure(runs, "", false);
  if (figures.empty()) figures = "<p>Nothing has been logged yet.</p>\n";
  std::string cards;
  std::string reviews;
  for (size_t i = 0; i < runs.size(); ++i) {
    cards += run_card(runs[i], runs.size() > 1 ? swatch(i) : "");
    reviews += review_section(runs[i].directory, runs[i].name);
  }
  write_file(
      output,
      fmt::format(
          "{}<div class=\"cards\">\n{}</div>\n{}{}{}<div class=\"charts\">\n{}</div>\n{}</html>\n",
          page_head, cards, summary_table(runs), differing_settings(runs), answer_tables(runs),
          figures, reviews));
}

}  // namespace stretto::recipes
