#include "trace.h"

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/memory/storage.h"
#include "core/profiling.h"
#include "core/tape_link.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/random.h"

namespace stretto {
namespace {

struct Detach {
  static constexpr const char* name = "detach";

  static std::vector<TensorSpec> infer(const Tensors& x) { return {spec_of(x[0])}; }
  static Tensors forward(const Tensors& x, const ForwardContext& /*context*/) { return x; }
  static bool describe(const Tensors& x, Fusible& fusible) {
    fusible = {Fusible::Kind::reshape, 0, x[0].dtype()};
    return true;
  }
};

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

/// Fused kernels compute in float32, which holds these types exactly.
bool fits_float32(DType dtype) {
  return dtype == DType::boolean || (is_floating(dtype) && dtype != DType::float64);
}

bool is_same_constant(const Tensor& a, const Tensor& b) {
  if (a.is(b)) return true;
  if (!a.defined() || !b.defined() || spec_of(a) != spec_of(b) || a.requires_grad() ||
      b.requires_grad())
    return false;
  if (a.storage() == b.storage()) return a.offset() == b.offset() && a.strides() == b.strides();
  const TraceScope untraced(nullptr);
  return is_floating(a.dtype()) ? have_same_bits(a.to_vector<double>(), b.to_vector<double>())
                                : a.to_vector<int64_t>() == b.to_vector<int64_t>();
}

class Recorder : public ActiveTrace {
 public:
  explicit Recorder(OperationFilter decomposes) : decomposes_(std::move(decomposes)) {}

  Tensor add_input(const TensorSpec& spec) {
    ++trace_.input_count;
    return add_placeholder(spec, "an input");
  }

  Tensors record(const Operation& operation, const Tensors& inputs) override {
    const std::vector<TensorSpec> results = operation.infer(inputs);
    if (decomposes_ && decomposes_(operation)) {
      if (std::optional<Tensors> outputs = operation.decompose(inputs)) return std::move(*outputs);
    }
    Instruction instruction = instruction_for(operation, inputs, results);
    instruction.inputs = ids_of(inputs);
    Tensors outputs;
    for (const TensorSpec& spec : results) {
      instruction.outputs.push_back(next_id());
      outputs.push_back(add_placeholder(spec, fmt::format("the result of {}", operation.name())));
    }
    trace_.instructions.push_back(std::move(instruction));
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
  FunctionTrace finish(std::vector<ValueId> outputs) {
    for (const auto& [storage, known] : known_) {
      require(!is_placeholder(known.handle) || TapeLink::is_only_handle(known.handle),
              "trace: the function stores {}, which has no values while tracing. If it fills a "
              "cache, call it once before tracing it",
              known.origin);
    }
    trace_.outputs = std::move(outputs);
    return std::move(trace_);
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

  ValueId next_id() const { return static_cast<ValueId>(trace_.values.size()); }

  Tensor add_placeholder(const TensorSpec& spec, std::string origin) {
    Tensor value = placeholder(spec.shape, spec.dtype, spec.device);
    known_.emplace(value.storage().get(), Known{value, next_id(), std::move(origin)});
    trace_.values.push_back({spec});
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
    trace_.values.push_back({spec_of(x), x, x.storage()->version()});
    return next_id() - 1;
  }

  OperationFilter decomposes_;
  FunctionTrace trace_;
  std::unordered_multimap<const Storage*, Known> known_;
};

}  // namespace

bool draws_random_numbers(const Operation& operation) {
  constexpr std::array<std::string_view, 6> names{"rand",    "randn",    "bernoulli",
                                                  "randint", "randperm", "dropout_state"};
  return std::ranges::count(names, operation.name()) > 0;
}

Operation detach_operation() { return Detach(); }

Instruction instruction_for(const Operation& operation, const Tensors& inputs,
                            const std::vector<TensorSpec>& results) {
  Instruction instruction{operation, {}, {}, is_grad_enabled(), {}, running_module};
  const auto is_unfit = [](const Tensor& x) {
    return x.defined() && (x.dtype() == DType::float64 || x.numel() == 0);
  };
  if (Fusible fusible; operation.describe(inputs, fusible) && fits_float32(fusible.computed) &&
                       results[0].shape.numel() > 0 && std::ranges::none_of(inputs, is_unfit))
    instruction.fusible = fusible;
  return instruction;
}

FunctionTrace record_function(const TracedFunction& function, const std::vector<TensorSpec>& inputs,
                              const OperationFilter& decomposes) {
  Recorder recorder(decomposes);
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

void check_same_operations(const FunctionTrace& a, const FunctionTrace& b) {
  const auto is_same_call = [](const Instruction& x, const Instruction& y) {
    return x.inputs == y.inputs && x.outputs == y.outputs && x.has_gradient == y.has_gradient &&
           x.operation.name() == y.operation.name();
  };
  require(a.values.size() == b.values.size() && a.outputs == b.outputs &&
              std::ranges::equal(a.instructions, b.instructions, is_same_call),
          "it applies other operations");
  for (size_t id = 0; id < a.values.size(); ++id) {
    const auto& [spec, constant, version] = a.values[id];
    require(is_same_constant(constant, b.values[id].constant),
            "it makes another tensor of shape {} from host data; use a factory, such as arange() "
            "or full()",
            spec.shape);
    require(spec.dtype == b.values[id].spec.dtype &&
                spec.shape.size() == b.values[id].spec.shape.size(),
            "its tensors have other ranks or types");
  }
}

}  // namespace stretto
