#include "stretto/program/compile.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/tape_link.h"
#include "fusion.h"

// Nothing can tell what a C++ function depends on, so a trace of an earlier call could not be
// trusted. Tracing costs little, and the function is traced at every call. What is kept between
// calls is the plan of each fused kernel.
namespace stretto::detail {

class CompileWarnings {
 public:
  void give(std::string_view cause) {
    {
      const std::scoped_lock lock(mutex_);
      if (!given_.emplace(cause).second) return;
    }
    warn("compile: {}, so the operations before that are not fused with those after it", cause);
  }

 private:
  std::mutex mutex_;
  std::set<std::string> given_;
};

namespace {

class DeferredTrace : public Deferral {
 public:
  explicit DeferredTrace(CompileWarnings* warnings)
      : warnings_(warnings), outer_(exchange({this, 0})) {}
  DeferredTrace(const DeferredTrace&) = delete;
  DeferredTrace& operator=(const DeferredTrace&) = delete;
  ~DeferredTrace() override { exchange(outer_); }

  Tensors record(const Operation& operation, const Tensors& inputs) override {
    if (holds_too_much()) catch_up("");
    const std::vector<TensorSpec> results = operation.infer(inputs);
    Instruction instruction = instruction_for(operation, inputs, results);
    bool has_gradient = false;
    for (const Tensor& x : inputs) {
      instruction.inputs.push_back(x.defined() ? id_of(x) : no_value);
      has_gradient = has_gradient || (instruction.has_gradient && x.defined() && x.requires_grad());
    }
    Tensors outputs;
    for (const auto& [shape, dtype, device] : results) {
      instruction.outputs.push_back(add_value({{shape, dtype, device}}));
      outputs.push_back(new_deferred(shape, dtype, device, has_gradient && is_floating(dtype),
                                     instruction.outputs.back()));
      deferred_.push_back(outputs.back());
    }
    trace_.instructions.push_back(std::move(instruction));
    return outputs;
  }

  Tensor detach(const Tensor& x) override {
    const NoGrad no_grad;
    return record(detach_operation(), {x})[0];
  }

  bool uses(const Storage& storage) const override { return constants_.contains(&storage); }

  void catch_up(std::string_view cause) override {
    if (trace_.instructions.empty()) return;
    FunctionTrace trace = std::exchange(trace_, {});
    Tensors wanted = std::exchange(deferred_, {});
    constants_.clear();
    unchecked_bytes_ = 0;
    std::erase_if(wanted, TapeLink::is_only_handle);
    for (const Tensor& x : wanted) trace.outputs.push_back(number_of(x));

    const Undeferred now;
    const TraceScope untraced(nullptr);
    const GradMode as_recorded(true);
    try {
      const Tensors results = run_fused(trace, {});
      for (size_t i = 0; i < wanted.size(); ++i) resolve(wanted[i], results[i]);
    } catch (...) {
      for (const Tensor& x : wanted) resolve(x, {});
      throw;
    }
    if (warnings_ != nullptr && !cause.empty()) warnings_->give(cause);
  }

 private:
  /// Of what eager code would have freed by now, such as the noise of a sampler's earlier steps.
  bool holds_too_much() {
    constexpr int64_t most_bytes = int64_t{32} << 20;
    if (unchecked_bytes_ < most_bytes) return false;
    unchecked_bytes_ = 0;
    int64_t held = 0;
    for (const auto& [storage, id] : constants_) {
      const Tensor& x = trace_.values[id].constant;
      held += is_exclusive(x) ? bytes_of(x) : 0;
    }
    return held >= most_bytes;
  }

  static int64_t bytes_of(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

  ValueId add_value(FunctionTrace::Value value) {
    trace_.values.push_back(std::move(value));
    return static_cast<ValueId>(trace_.values.size()) - 1;
  }

  ValueId id_of(const Tensor& x) {
    const int number = number_of(x);
    if (number >= 0) return number;
    const auto [begin, end] = constants_.equal_range(x.storage().get());
    const auto same = std::find_if(
        begin, end, [&](const auto& entry) { return trace_.values[entry.second].constant.is(x); });
    if (same != end) return same->second;
    unchecked_bytes_ += bytes_of(x);
    return constants_.emplace(x.storage().get(), add_value({spec_of(x), x}))->second;
  }

  CompileWarnings* warnings_;
  ThreadState outer_;
  FunctionTrace trace_;
  Tensors deferred_;
  std::unordered_multimap<const Storage*, ValueId> constants_;
  int64_t unchecked_bytes_ = 0;
};

}  // namespace

std::shared_ptr<CompileWarnings> new_compile_warnings() {
  return std::make_shared<CompileWarnings>();
}

CompiledCall::CompiledCall(CompileWarnings* warnings, bool is_enabled)
    : deferral_(is_enabled && Deferral::active() == nullptr
                    ? std::make_unique<DeferredTrace>(warnings)
                    : nullptr),
      exceptions_(deferral_ ? std::uncaught_exceptions() : 0) {}

CompiledCall::~CompiledCall() noexcept(false) {
  try {
    if (deferral_) deferral_->catch_up("");
  } catch (...) {
    if (std::uncaught_exceptions() == exceptions_) throw;
  }
}

}  // namespace stretto::detail
