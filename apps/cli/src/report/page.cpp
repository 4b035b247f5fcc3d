#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "io/uri.h"
#include "report/chart.h"
#include "report/run_history.h"
#include "stretto/cli/report.h"
#include "trainer/sample_answers.h"

namespace stretto::recipes {
namespace {

using Runs = std::vector<RunHistory>;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Stretto report</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1180px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; }
h2 { font-size: 1rem; }
.runs { overflow-x: auto; margin-bottom: 1.5rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .4rem .7rem; text-align: right; border-bottom: 1px solid #8884; }
tr > :nth-child(-n + 2) { text-align: left; min-width: 10rem; overflow-wrap: anywhere; }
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

/// "metrics/eval/Accuracy" reads "Accuracy (eval)".
std::string title_of(const std::string& key) {
  if (key == loss_key) return "Training loss";
  const size_t label = key.find('/') + 1;
  const size_t name = key.rfind('/') + 1;
  return name > label
             ? fmt::format("{} ({})", key.substr(name), key.substr(label, name - label - 1))
             : key.substr(name);
}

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
      html += run.series.contains(key) ? fmt::format("<td>{:#.4g}", run.series.at(key).back().value)
                                       : "<td>";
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

std::string figure(const Runs& runs, const std::string& key, bool against_time) {
  Chart chart{title_of(key) + (against_time ? " by wall-clock time" : " by epoch"),
              against_time ? "seconds" : "epochs",
              {}};
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!runs[i].series.contains(key)) continue;
    Curve& curve = chart.curves.emplace_back(Curve{i, runs[i].name, {}});
    for (const Measurement& at : runs[i].series.at(key)) {
      curve.points.push_back({against_time ? at.seconds : at.epochs, at.value});
    }
  }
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
  std::string figures;
  for (const std::string& key : keys_of(runs)) {
    figures += figure(runs, key, false) + figure(runs, key, true);
  }
  if (figures.empty()) figures = "<p>Nothing has been logged yet.</p>\n";
  write_file(output, fmt::format("{}{}<div class=\"charts\">\n{}</div>\n</html>\n", page_head,
                                 summary_table(runs) + answer_tables(runs), figures));
}

}  // namespace stretto::recipes
