#include "recording.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/memory/storage.h"
#include "core/tape_link.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/random.h"

namespace stretto {
namespace {

struct FactoryOperation {
  FactoryCall call;

  std::string_view name() const { return call.name; }

  std::vector<Attribute> attributes() {
    std::vector<Attribute> list{{"shape", call.shape}};
    for (double& value : call.values) list.emplace_back("value", value);
    return list;
  }

  std::vector<TensorSpec> infer(const Tensors& /*x*/) const {
    return {{call.shape, call.dtype, call.device}};
  }
  Tensors forward(const Tensors& /*x*/, const ForwardContext& /*context*/) const {
    return {call.make(call.shape, call.values)};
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
    Instruction instruction{operation, ids_of(inputs), {}, is_grad_enabled()};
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

  Tensor detach(const Tensor& x) override {
    const NoGrad no_grad;
    return record(Detach(), {x})[0];
  }

  [[noreturn]] void refuse_read(const Tensor& x, SourceLine caller) const override {
    const auto known = known_.find(x.storage().get());
    fail(
        "trace: {}:{} reads the values of {}, a {} tensor of shape {}. A Program cannot depend on "
        "values that way; compute with operations, such as where()",
        caller.file, caller.line,
        known != known_.end() ? known->second.origin : "a captured tensor", x.dtype(), x.shape());
  }

  /// The function's arguments and results must have been dropped.
  Recording finish(std::vector<ValueId> outputs) {
    for (const auto& [storage, known] : known_) {
      require(!is_placeholder(known.handle) || TapeLink::is_only_handle(known.handle),
              "trace: the function stores {}, which has no values while tracing. If it fills a "
              "cache, call it once before tracing it",
              known.origin);
    }
    recording_.outputs = std::move(outputs);
    return std::move(recording_);
  }

  std::vector<ValueId> ids_of(const Tensors& tensors) {
    std::vector<ValueId> ids;
    ids.reserve(tensors.size());
    for (const Tensor& x : tensors) ids.push_back(id_of(x));
    return ids;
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

    require(!is_placeholder(x),
            "trace: the function uses a tensor of shape {} that is left from an earlier trace, and "
            "has no values",
            x.shape());
    known_.emplace(x.storage().get(), Known{x, next_id(), "a captured tensor"});
    recording_.values.push_back({spec_of(x), x, x.storage()->version()});
    return next_id() - 1;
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
  std::vector<ValueId> outputs = recorder.ids_of(function(std::exchange(placeholders, {})));
  require(std::exchange(default_generator(), before).position() == before.position(),
          "trace: the function draws a random number on the host, which a Program would never draw "
          "again; use rand() or another factory");
  return recorder.finish(std::move(outputs));
}

}  // namespace stretto
