#include "profiler/recorder.h"

#include <algorithm>

#include "core/check.h"
#include "core/kernels/work.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/streams.h"

namespace stretto {

TraceRecorder::TraceRecorder(const ProfilerOptions& options, const State& state)
    : options_(options), state_(state), first_(state.timestamp), sampler_(options) {
  for (const auto& [name, module] : state.model->named_modules())
    module_names_[module.get()] = name;
  for (const auto& [name, parameter] : state.model->named_parameters()) {
    const size_t dot = name.rfind('.');
    if (dot != std::string::npos) module_names_[parameter.storage().get()] = name.substr(0, dot);
  }
  synchronize(state.device);
  if (!state.device.is_cpu()) device_start_ = record_event(current_stream(state.device));
  trace_.start = unix_seconds();
  clock_.lap();
  attach();
}

TraceSpan TraceRecorder::describe_op(const char* name, const void* kernel) const {
  const KernelWork work = work_of(name, kernel).value_or(KernelWork());
  TraceSpan span{.name = work.variant != nullptr ? work.variant : name,
                 .category = "op",
                 .flops = options_.with_flops ? work.flops : 0};
  const void* owner = running_module;
  for (const Tensor& tensor : work.tensors) {
    if (!tensor.defined()) continue;
    // A fused stage goes by its first layer, but a weight tells which layer a kernel is for.
    if (module_names_.contains(tensor.storage().get())) owner = tensor.storage().get();
    if (options_.record_shapes)
      span.shapes +=
          fmt::format("{}{}{}", span.shapes.empty() ? "" : ", ", tensor.dtype(), tensor.shape());
  }
  if (options_.with_modules && module_names_.contains(owner)) span.module = module_names_.at(owner);
  if (options_.profile_memory) {
    span.tensor_bytes = work.bytes();
    span.allocated_bytes = memory_stats(state_.device).allocated_bytes;
  }
  return span;
}

void TraceRecorder::begin(const char* name, const void* kernel) {
  const size_t depth = open_spans_.size();
  if (kernel == nullptr) {
    begin_span(name, "range");
  } else if (options_.record_ops) {
    push(describe_op(name, kernel));
    if (device_start_)
      timed_ops_.push_back(
          {open_spans_.back(), record_event(current_stream(state_.device)), nullptr});
  }
  open_ranges_.push_back(depth);
}

void TraceRecorder::end() {
  if (open_ranges_.empty()) return;
  if (!timed_ops_.empty() && !open_spans_.empty() && timed_ops_.back().span == open_spans_.back()) {
    try {
      timed_ops_.back().after = record_event(current_stream(state_.device));
    } catch (const Error&) {
      timed_ops_
          .pop_back();  // This is a destructor's call, and the next launch will report the fault.
    }
  }
  while (open_spans_.size() > open_ranges_.back()) pop();
  open_ranges_.pop_back();
}

void TraceRecorder::begin_span(std::string name, const char* category) {
  push({.name = std::move(name), .category = category});
}

void TraceRecorder::end_span(const std::string& name) {
  for (size_t depth = open_spans_.size(); depth-- > 0;) {
    if (trace_.spans[open_spans_[depth]].name != name) continue;
    while (open_spans_.size() > depth) pop();
    return;
  }
}

void TraceRecorder::push(TraceSpan span) {
  span.depth = static_cast<int>(open_spans_.size());
  open_spans_.push_back(trace_.spans.size());
  trace_.spans.push_back(std::move(span));
  trace_.spans.back().start = now();
}

void TraceRecorder::pop() {
  TraceSpan& span = trace_.spans[open_spans_.back()];
  span.seconds = now() - span.start;
  open_spans_.pop_back();
}

Trace TraceRecorder::stop() {
  range_listener = outer_;
  while (!open_spans_.empty()) pop();
  synchronize(state_.device);
  trace_.seconds = clock_.seconds();
  for (const auto& [index, before, after] : timed_ops_) {
    if (!after) continue;
    trace_.spans[index].device_start = trace_.start + before->seconds_since(*device_start_);
    trace_.spans[index].device_seconds = after->seconds_since(*before);
  }
  trace_.counters = sampler_.stop();
  trace_.batches = state_.timestamp.batch - first_.batch;
  trace_.samples = state_.timestamp.sample - first_.sample;
  return std::move(trace_);
}

}  // namespace stretto
