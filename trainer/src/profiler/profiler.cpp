#include "profiler/profiler.h"

#include <algorithm>

#include "core/check.h"
#include "profiler/recorder.h"
#include "trainer/engine.h"

namespace stretto {
namespace {

/// "event/forward" for before_forward, given "before_". Empty if the event has neither affix.
std::string span_name(Event event, std::string_view infix, std::string_view suffix) {
  std::string name = to_string(event);
  if (name.ends_with(suffix)) return "event/" + name.erase(name.size() - suffix.size());
  const size_t at = name.find(infix);
  return at != std::string::npos ? "event/" + name.erase(at, infix.size()) : "";
}

}  // namespace

std::vector<Option> ProfilerOptions::describe() {
  const auto count = [](double least, const char* alias) {
    return OptionRules{.range = Range::between(least, 1e9), .aliases = {alias}};
  };
  const auto also = [](const char* alias) { return OptionRules{.aliases = {alias}}; };
  return {
      {"skip_first", skip_first, "Batches of each epoch before its first cycle",
       count(0, "prof_skip_first")},
      {"wait", wait, "A cycle's first batches, which are left alone", count(0, "prof_wait")},
      {"warmup", warmup, "A cycle's next batches, which are recorded and dropped",
       count(0, "prof_warmup")},
      {"active", active, "A cycle's last batches, which are kept", count(1, "prof_active")},
      {"repeat", repeat, "Cycles in each epoch; 0 for no limit", count(0, "prof_repeat")},
      {"sys_prof_cpu", sys_prof_cpu, "Sample the process's use of the processors"},
      {"sys_prof_memory", sys_prof_memory, "Sample its memory, and the machine's"},
      {"sys_prof_disk", sys_prof_disk, "Sample its reading and writing"},
      {"sys_prof_net", sys_prof_net, "Sample the machine's network traffic"},
      {"sys_prof_stats_thread_interval_seconds",
       sys_prof_stats_thread_interval_seconds,
       "Seconds between samples of the system's state",
       {.range = Range::between(0.001, 3600)}},
      {"record_ops", record_ops, "Make a span of each kernel"},
      {"record_shapes", record_shapes, "Record the shapes of each kernel's tensors",
       also("torch_prof_record_shapes")},
      {"profile_memory", profile_memory, "Record each kernel's bytes, and all that is allocated",
       also("torch_prof_profile_memory")},
      {"with_flops", with_flops, "Count the operations of convolutions and matrix products",
       also("torch_prof_with_flops")},
      {"with_modules", with_modules, "Record the module that each kernel is for",
       also("torch_prof_with_stack")},
  };
}

Profiler::Profiler(ProfilerOptions options, Engine& engine)
    : options_(std::move(options)), engine_(engine), resumed_at_(engine.state().timestamp) {
  if (options_.trace_handlers.empty())
    options_.trace_handlers = {json_trace_handler(), trace_table()};
}

Profiler::~Profiler() { engine_.set_profiler(nullptr); }

Profiler::Action Profiler::action_now() const {
  const State& state = engine_.state();
  const Timestamp& now = state.timestamp;
  const int64_t batch = now.batch_in_epoch - options_.skip_first -
                        (now.epoch == resumed_at_.epoch ? resumed_at_.batch_in_epoch : 0);
  const int64_t cycle = options_.wait + options_.warmup + options_.active;
  const int64_t place = batch % cycle;
  if (batch < 0 || (options_.repeat != 0 && batch >= cycle * options_.repeat) ||
      place < options_.wait)
    return Action::skip;
  if (place < options_.wait + options_.warmup) return Action::warmup;
  return place == cycle - 1 || now.batch_in_epoch + 1 >= state.batches_per_epoch
             ? Action::active_and_save
             : Action::active;
}

void Profiler::next_batch() {
  const Action next = action_now();
  if (action_ == Action::active && next >= Action::active) {
    action_ = next;
    return;
  }
  stop_recording();
  action_ = next;
  if (action_ == Action::skip) return;
  recorder_ = std::make_unique<TraceRecorder>(options_, engine_.state());
  engine_.set_profiler(this);
  if (engine_.state().timestamp.batch_in_epoch > 0) begin_span_at(Event::epoch_start);
}

void Profiler::stop_recording() {
  if (!recorder_) return;
  engine_.set_profiler(nullptr);
  const Trace trace = std::exchange(recorder_, nullptr)->stop();
  if (action_ == Action::warmup || trace.batches == 0) return;
  has_traced_ = true;
  for (const TraceHandlerPtr& handler : options_.trace_handlers)
    handler->handle(trace, engine_.state());
}

void Profiler::finish() {
  stop_recording();
  if (!has_traced_) {
    warn(
        "the profiler recorded nothing: no epoch got past the {} batches of its skip_first, wait "
        "and warmup",
        options_.skip_first + options_.wait + options_.warmup);
  }
  for (const TraceHandlerPtr& handler : options_.trace_handlers) handler->finish(engine_.state());
}

void Profiler::suspend() {
  if (recorder_) recorder_->detach();
}

void Profiler::resume() {
  if (recorder_) recorder_->attach();
}

void Profiler::begin_span_at(Event event) {
  const std::string name = span_name(event, "before_", "_start");
  if (!name.empty() && event != Event::iteration_start) begin_span(name, "event");
}

void Profiler::end_span_at(Event event) { end_span(span_name(event, "after_", "_end")); }

void Profiler::begin_span(const std::string& name, const char* category) {
  recorder_->begin_span(name, category);
}
void Profiler::end_span(const std::string& name) { recorder_->end_span(name); }

}  // namespace stretto
