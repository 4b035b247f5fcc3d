#include <algorithm>
#include <cstdio>
#include <map>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/uri.h"
#include "stretto/trainer/profiler.h"

namespace stretto {
namespace {

struct Cost {
  double seconds = 0;
  int64_t calls = 0;
  double flops = 0;

  void add(double more_seconds, double more_flops) {
    seconds += more_seconds;
    ++calls;
    flops += more_flops;
  }
};

using Costs = std::map<std::string, Cost>;

class TraceTable : public TraceHandler {
 public:
  explicit TraceTable(const TraceTableOptions& options) : options_(checked("table", options)) {
    data::require_path("table: filename", options.filename);
  }

  void handle(const Trace& trace, const State& /*state*/) override {
    totals_.seconds += trace.seconds;
    totals_.batches += trace.batches;
    totals_.samples += trace.samples;
    const TraceSpan* phase = nullptr;  // The outermost span that is not an event's.
    for (const TraceSpan& span : trace.spans) {
      if (phase != nullptr && span.depth <= phase->depth) phase = nullptr;
      if (phase == nullptr && span.category != "event" && span.category != "op") {
        phase = &span;
        totals_.phases[span.name.substr(0, span.name.find("/event/"))].add(span.seconds, 0);
      }
      if (span.category != "op" || (phase != nullptr && phase->name == "evaluation")) continue;
      const double seconds = span.device_start ? span.device_seconds : span.seconds;
      totals_.flops += span.flops;
      totals_.ops[span.name].add(seconds, span.flops);
      if (!span.module.empty()) totals_.modules[span.module].add(seconds, span.flops);
    }
  }

  void finish(const State& state) override {
    if (totals_.batches == 0) return;
    const std::string text = report(state.device);
    totals_ = {};
    if (options_.filename == "stderr" || options_.filename == "stdout") {
      std::fputs(text.c_str(), options_.filename == "stdout" ? stdout : stderr);
    } else {
      write_file(state.output_path(options_.filename), text);
    }
  }

 private:
  struct Totals {
    double seconds = 0;
    int64_t batches = 0;
    int64_t samples = 0;
    double flops = 0;
    Costs phases;
    Costs ops;
    Costs modules;
  };

  std::string report(Device device) const {
    Costs phases = totals_.phases;
    double rest = totals_.seconds;
    for (const auto& [name, cost] : phases) rest -= cost.seconds;
    phases["(the rest)"] = {.seconds = rest};
    const double training =
        totals_.seconds - (phases.contains("evaluation") ? phases.at("evaluation").seconds : 0);

    std::string text =
        fmt::format("profile of {} batches: {:.1f} ms each, {:.1f}% of it waiting for data",
                    totals_.batches, 1e3 * training / static_cast<double>(totals_.batches),
                    100 * phases["dataloader"].seconds / training);
    if (totals_.flops > 0)
      text += fmt::format("; {:.4g} FLOPs a sample",
                          totals_.flops / static_cast<double>(totals_.samples));
    const std::string where = device.is_cpu() ? "" : fmt::format(", on {}", device);
    return text + '\n' +
           table(device.is_cpu() ? "phase" : "phase, on the host", phases, std::ssize(phases)) +
           table("training op" + where, totals_.ops, options_.rows) +
           table("module" + where, totals_.modules, options_.rows);
  }

  std::string table(const std::string& title, const Costs& costs, int64_t most_rows) const {
    std::vector<std::pair<std::string, Cost>> rows(costs.begin(), costs.end());
    std::ranges::stable_sort(rows, std::greater(),
                             [](const auto& row) { return row.second.seconds; });
    rows.resize(std::min<size_t>(rows.size(), most_rows));
    if (rows.empty()) return "";
    const bool has_flops =
        std::ranges::any_of(rows, [](const auto& row) { return row.second.flops > 0; });
    std::string text = fmt::format("\n{:<32} {:>10} {:>7} {:>7}{}\n", title, "ms", "share", "calls",
                                   has_flops ? "   GFLOP/s" : "");
    for (const auto& [name, cost] : rows) {
      text += fmt::format("{:<32} {:>10.2f} {:>6.1f}%", on_one_line(name), 1e3 * cost.seconds,
                          100 * cost.seconds / totals_.seconds);
      if (cost.calls > 0) text += fmt::format(" {:>7}", cost.calls);
      if (cost.flops > 0 && cost.seconds > 0)
        text += fmt::format(" {:>9.1f}", cost.flops / cost.seconds / 1e9);
      text += '\n';
    }
    return text;
  }

  TraceTableOptions options_;
  Totals totals_;
};

}  // namespace

std::vector<Option> TraceTableOptions::describe() {
  return {{"rows",
           rows,
           "How many of the slowest ops and modules to list",
           {.range = Range::at_least(0)}},
          {"filename", filename, "stderr, stdout or a file"}};
}

TraceHandlerPtr trace_table(const TraceTableOptions& options) {
  return std::make_shared<TraceTable>(options);
}

}  // namespace stretto
