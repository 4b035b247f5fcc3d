#include "recording.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/random.h"

namespace stretto {
namespace {

struct FactoryOperation {
  FactoryCall call;

  std::string_view name() const { return call.name; }

  std::vector<Attribute> attributes() {
    std::vector<Attribute> list{{"shape", call.shape}};
    if (call.value) list.emplace_back("value", *call.value);
    return list;
  }

  std::vector<TensorSpec> infer(const Tensors& /*x*/) const {
    return {{call.shape, call.dtype, call.device}};
  }
  Tensors forward(const Tensors& /*x*/, const ForwardContext& /*context*/) const {
    return {call.make(call.shape, call.value.value_or(0))};
  }
};

/// It runs without recording, which is all that it takes to cut the tape.
struct Detach {
  static constexpr const char* name = "detach";

  static std::vector<TensorSpec> infer(const Tensors& x) { return {spec_of(x[0])}; }
  static Tensors forward(const Tensors& x, const ForwardContext& /*context*/) { return x; }
};

class Recorder : public ActiveTrace {
 public:
  Tensor add_input(const TensorSpec& spec) {
    ++recording_.input_count;
    return add_placeholder(spec, "an input");
  }

  Tensors record(const Operation& operation, const Tensors& inputs) override {
    Instruction instruction{operation, {}, {}, is_grad_enabled()};
    for (const Tensor& input : inputs) instruction.inputs.push_back(id_of(input));
    Tensors outputs;
    for (const TensorSpec& spec : operation.infer(inputs)) {
      instruction.outputs.push_back(next_id());
      outputs.push_back(add_placeholder(spec, fmt::format("the result of {}", operation.name())));
    }
    recording_.instructions.push_back(std::move(instruction));
    return outputs;
  }

  Tensor record(FactoryCall call) override {
    return record(FactoryOperation{std::move(call)}, {})[0];
  }

  [[noreturn]] void refuse_read(const Tensor& x, SourceLine caller) const override {
    const auto known = known_.find(x.storage().get());
    fail(
        "trace: {}:{} reads the values of {}, a {} tensor of shape {}. A Program cannot depend on "
        "values that way; compute with operations, such as where()",
        caller.file, caller.line,
        known != known_.end() ? known->second.origin : "a captured tensor", x.dtype(), x.shape());
  }

  Recording finish(const Tensors& outputs) {
    for (const Tensor& output : outputs) recording_.outputs.push_back(id_of(output));
    return std::move(recording_);
  }

 private:
  struct Known {
    Tensor handle;
    ValueId id;
    std::string origin;
  };

  ValueId next_id() const { return static_cast<ValueId>(recording_.values.size()); }

  Tensor add_placeholder(const TensorSpec& spec, std::string origin) {
    Tensor value = placeholder(spec.shape, spec.dtype, spec.device);
    known_.emplace(value.storage().get(), Known{value, next_id(), std::move(origin)});
    recording_.values.push_back({spec});
    return value;
  }

  ValueId id_of(const Tensor& x) {
    if (!x.defined()) return no_value;
    const auto [begin, end] = known_.equal_range(x.storage().get());
    const auto same =
        std::find_if(begin, end, [&](const auto& entry) { return entry.second.handle.is(x); });
    if (same != end) return same->second.id;

    if (!is_placeholder(x)) {
      known_.emplace(x.storage().get(), Known{x, next_id(), "a captured tensor"});
      recording_.values.push_back({spec_of(x), x});
      return next_id() - 1;
    }
    require(begin != end,
            "trace: the function uses a tensor of shape {} that it stored in an earlier trace, or "
            "in an earlier call of this one",
            x.shape());
    const Tensor original = begin->second.handle;
    require(spec_of(x) == spec_of(original) && x.strides() == original.strides(),
            "trace: a view of {} was made without an operation", begin->second.origin);
    const NoGrad no_grad;
    return id_of(record(Detach(), {original})[0]);
  }

  Recording recording_;
  std::unordered_multimap<const Storage*, Known> known_;
};

}  // namespace

Recording record_function(const TracedFunction& function, const std::vector<TensorSpec>& inputs) {
  Recorder recorder;
  const TraceScope scope(&recorder);
  const GradMode recording(true);
  Tensors placeholders;
  for (const TensorSpec& input : inputs) placeholders.push_back(recorder.add_input(input));

  const Generator before = default_generator();
  const Tensors outputs = function(placeholders);
  require(std::exchange(default_generator(), before).position() == before.position(),
          "trace: the function draws a random number on the host, which a Program would never draw "
          "again; use rand() or another factory");
  return recorder.finish(outputs);
}

}  // namespace stretto
