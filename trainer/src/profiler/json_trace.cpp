#include <array>
#include <deque>

#include "core/check.h"
#include "io/compression.h"
#include "io/uri.h"
#include "json_text.h"
#include "stretto/trainer/profiler.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

enum Track : uint8_t { training_thread = 1, device_stream };

constexpr std::string_view trace_opening = "[\n";
constexpr std::string_view trace_closing = "\n]\n";

/// Events, each on a line, without the brackets around them.
class ChromeEvents {
 public:
  explicit ChromeEvents(const Trace& trace, Device device) {
    name_track("process_name", training_thread, "rank 0");
    name_track("thread_name", training_thread, "training");
    if (!device.is_cpu()) name_track("thread_name", device_stream, to_string(device));
    for (const TraceSpan& span : trace.spans) {
      close_down_to(span.depth);
      add('B', span, training_thread, span.start, arguments_of(span));
      open_.push_back(&span);
      if (span.allocated_bytes > 0)
        add_counter(
            {"memory/allocated_bytes", span.start, static_cast<double>(span.allocated_bytes)});
      if (!span.device_start) continue;
      add('B', span, device_stream, *span.device_start, arguments_of(span));
      add('E', span, device_stream, *span.device_start + span.device_seconds, "");
    }
    close_down_to(0);
    for (const TraceCounter& counter : trace.counters) add_counter(counter);
    add('i', {.name = "cycle_end", .category = "profiler"}, training_thread,
        trace.start + trace.seconds, fmt::format(R"("batches":{})", trace.batches));
  }

  std::string_view text() const { return std::string_view(text_).substr(2); }

 private:
  static std::string arguments_of(const TraceSpan& span) {
    std::string text;
    const auto add = [&](bool is_known, const char* key, const std::string& value) {
      if (is_known) text += fmt::format(R"({}"{}":{})", text.empty() ? "" : ",", key, value);
    };
    add(!span.module.empty(), "module", json_string(span.module));
    add(!span.shapes.empty(), "shapes", json_string(span.shapes));
    add(span.flops > 0, "flops", json_number(span.flops));
    add(span.tensor_bytes > 0, "tensor_bytes", std::to_string(span.tensor_bytes));
    add(span.allocated_bytes > 0, "allocated_bytes", std::to_string(span.allocated_bytes));
    return text;
  }

  void add(char phase, const TraceSpan& span, Track track, double time,
           const std::string& arguments) {
    // Rounding must not take a track's time backward.
    if (phase == 'B' || phase == 'E') time = latest_.at(track) = std::max(latest_.at(track), time);
    text_ += fmt::format(
        R"(,{}{{"ph":"{}","name":{},"cat":"{}","pid":0,"tid":{},"ts":{:.1f},"args":{{{}}}}})", '\n',
        phase, json_string(span.name), span.category, static_cast<int>(track), time * 1e6,
        arguments);
  }

  void add_counter(const TraceCounter& counter) {
    add('C', {.name = counter.name, .category = "counter"}, training_thread, counter.time,
        fmt::format(R"("value":{})", json_number(counter.value)));
  }

  void name_track(const char* what, Track track, const std::string& name) {
    add('M', {.name = what, .category = "__metadata"}, track, 0,
        fmt::format(R"("name":{})", json_string(name)));
  }

  void close_down_to(size_t depth) {
    for (; open_.size() > depth; open_.pop_back())
      add('E', *open_.back(), training_thread, open_.back()->start + open_.back()->seconds, "");
  }

  std::string text_;
  std::vector<const TraceSpan*> open_;
  std::array<double, 3> latest_{};
};

class JsonTraceHandler : public TraceHandler {
 public:
  explicit JsonTraceHandler(const JsonTraceOptions& options) : options_(checked("json", options)) {
    data::require_path("json: folder", options.folder);
    data::require_path("json: filename", options.filename);
    data::require_path("json: merged_trace_filename", options.merged_trace_filename);
    State().output_path(options.folder + options.filename +
                        options.merged_trace_filename);  // Finds unknown placeholders.
  }

  void handle(const Trace& trace, const State& state) override {
    const fs::path path = path_for(options_.filename, state);
    const ChromeEvents events(trace, state.device);
    data::write_compressed(path, [&](const ByteSink& sink) {
      for (const std::string_view part : {trace_opening, events.text(), trace_closing}) sink(part);
    });
    std::erase(files_, path);
    files_.push_back(path);
    remove_all_but(options_.num_traces_to_keep == 0 ? -1 : options_.num_traces_to_keep);
  }

  void finish(const State& state) override {
    if (files_.empty()) return;
    if (!options_.merged_trace_filename.empty()) {
      const fs::path merged = path_for(options_.merged_trace_filename, state);
      data::write_compressed(merged, [&](const ByteSink& sink) { merge(sink); });
      inform("the trace is in {}", merged.string());
    }
    remove_all_but(options_.num_traces_to_keep);
  }

 private:
  fs::path path_for(const std::string& name, const State& state) const {
    fs::path path = state.output_path((fs::path(options_.folder) / name).string());
    if (options_.use_gzip && !data::names_compressed_file(path)) path += ".gz";
    return path;
  }

  /// From the files, since a long run's traces might not fit in memory together.
  void merge(const ByteSink& sink) const {
    for (const fs::path& file : files_) {
      const ByteSource source = data::open_unpacked(file);
      std::string text;
      std::string block(1 << 16, ' ');
      while (const int64_t count = source.read_some(block.data(), std::ssize(block)))
        text.append(block, 0, count);
      require(text.starts_with(trace_opening) && text.ends_with(trace_closing),
              "{} has changed since it was written", file.string());
      sink(file == files_.front() ? trace_opening : ",\n");
      sink(std::string_view(text).substr(
          trace_opening.size(), text.size() - trace_opening.size() - trace_closing.size()));
    }
    sink(trace_closing);
  }

  void remove_all_but(int64_t count) {
    std::error_code ignored;
    for (; count >= 0 && std::ssize(files_) > count; files_.pop_front())
      fs::remove(files_.front(), ignored);
  }

  JsonTraceOptions options_;
  std::deque<fs::path> files_;
};

}  // namespace

std::vector<Option> JsonTraceOptions::describe() {
  return {
      {"folder", folder, "For the traces", {.aliases = {"output_directory"}}},
      {"filename", filename, "Of each cycle's"},
      {"merged_trace_filename", merged_trace_filename,
       "Of all that are kept, together; empty for none"},
      {"use_gzip", use_gzip, "Compress them, and add .gz"},
      {"num_traces_to_keep",
       num_traces_to_keep,
       "Delete all but the last few cycles' files; -1 keeps all, and 0 none once they are merged",
       {.range = Range::at_least(-1)}},
  };
}

TraceHandlerPtr json_trace_handler(const JsonTraceOptions& options) {
  return std::make_shared<JsonTraceHandler>(options);
}

}  // namespace stretto
