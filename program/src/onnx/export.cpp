#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/memory/storage.h"
#include "onnx/forms.h"
#include "onnx/model_file.h"
#include "onnx/probes.h"
#include "stretto/autograd/ops.h"
#include "stretto/program/onnx.h"

namespace stretto {
namespace onnx {

const Form* form_of(std::string_view operation) {
  static const Forms all = [] {
    Forms forms = elementwise_forms();
    forms.merge(array_forms());
    forms.merge(layer_forms());
    return forms;
  }();
  const auto found = all.find(operation);
  return found != all.end() ? &found->second : nullptr;
}

namespace {

using Slot = Translation::Slot;

// A larger result, such as a mask, is better made by the runtime than kept in the file.
constexpr int64_t most_elements_from_nothing = 4096;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// Strides and devices mean nothing to ONNX.
bool passes_input_on(const Call& call) {
  if (is_among(call.name(), {"contiguous", "clone", "detach", "assert"})) return true;
  if (is_among(call.name(), {"to", "narrow"})) return call.input_type(0) == call.output_type();
  return is_among(call.name(), {"reshape", "expand", "slice"}) &&
         call.always([](const Site& at) { return at.input(0) == at.output(); });
}

std::shared_ptr<Slot> constant_slot(const Tensor& value) {
  return std::make_shared<Slot>(Slot{.constant = to(value.detach(), graph_type(value.dtype()))});
}

class Translator {
 public:
  Translator(std::vector<FunctionTrace> probes, const DynamicAxes& axes, const OnnxOptions& options)
      : state_(std::move(probes)), traced_(state_.probes[0]) {
    const Names inputs = port_names("input", options.input_names, traced_.input_count);
    const Names outputs = port_names("output", options.output_names, traced_.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto id = static_cast<ValueId>(i);
      for (const auto& [dim, name] : axes[i]) size_names_[state_.series_of(id, dim)] = name;
      set_result(id, inputs[i]);
      state_.graph.inputs.push_back(port_for(id, inputs[i]));
    }
    take_constants(options.weights);
    translate_instructions();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId id = traced_.outputs[i];
      require<UsageError>(id != no_value, "export_onnx: output {} is undefined", i);
      state_.graph.nodes.push_back({"Identity", {state_.name_of(id)}, {}, {outputs[i]}});
      state_.graph.outputs.push_back(port_for(id, outputs[i]));
    }
    state_.graph.prune();
  }

  const Graph& graph() const { return state_.graph; }

 private:
  Names port_names(const char* kind, Names names, size_t count) {
    require<UsageError>(names.empty() || names.size() == count,
                        "export_onnx: there are {} {}_names, and {} {}s", names.size(), kind, count,
                        kind);
    for (size_t i = names.size(); i < count; ++i)
      names.push_back(count == 1 ? kind : fmt::format("{}_{}", kind, i));
    for (const Name& name : names) {
      require<UsageError>(!name.empty() && state_.graph.reserve(name),
                          "export_onnx: the {} name '{}' is empty or taken", kind, name);
    }
    return names;
  }

  Port port_for(ValueId id, const Name& name) {
    const TensorSpec& spec = traced_.values[id].spec;
    Port port{name, spec.dtype};
    for (int dim = 0; dim < spec.shape.size(); ++dim) {
      const Series series = state_.series_of(id, dim);
      if (is_fixed(series)) {
        port.dims.emplace_back(series[0]);
      } else {
        port.dims.emplace_back(
            size_names_.emplace(series, fmt::format("{}_{}", name, dim)).first->second);
      }
    }
    return port;
  }

  /// Handles to the same elements, such as a weight that two layers share, become one constant.
  void take_constants(const std::map<std::string, Tensor>& weights) {
    const auto key_of = [](const Tensor& x) {
      return fmt::format("{} {} {} {} {}", fmt::ptr(x.storage().get()), x.offset(), x.dtype(),
                         x.shape(), x.strides());
    };
    std::map<std::string, std::shared_ptr<Slot>> known;
    for (size_t id = 0; id < traced_.values.size(); ++id) {
      const auto& [spec, constant, version] = traced_.values[id];
      if (!constant.defined()) continue;
      require<UsageError>(constant.storage()->version() == version,
                          "export_onnx: the function changes a tensor of shape {} in place",
                          spec.shape);
      std::shared_ptr<Slot>& slot = known[key_of(constant)];
      if (!slot) slot = constant_slot(constant);
      state_.slots[id] = slot;
    }
    for (const auto& [name, weight] : weights) {
      if (const auto found = known.find(key_of(weight)); found != known.end())
        found->second->wanted_name = name;
    }
  }

  void set_result(ValueId id, const Name& name) {
    state_.slots[id] = std::make_shared<Slot>(Slot{name});
    for (int dim = 0; dim < traced_.values[id].spec.shape.size(); ++dim)
      state_.sizes.note(state_.series_of(id, dim), name, dim);
  }

  /// Computes it now, if it needs nothing but constants. That is how adapters are merged.
  bool fold(const Call& call) {
    const Instruction& instruction = call.first().call;
    if (draws_random_numbers(instruction.operation)) return false;
    Tensors inputs;
    int64_t elements = most_elements_from_nothing;
    for (const ValueId id : instruction.inputs) {
      inputs.push_back(id != no_value ? state_.slots[id]->constant : Tensor());
      if (id == no_value) continue;
      if (!inputs.back().defined()) return false;
      elements += inputs.back().numel();
    }
    const bool is_product = is_among(call.name(), {"matmul", "linear"});
    const bool has_form = form_of(call.name()) != nullptr;
    if (!call.is_static() || (call.first().output().numel() > elements && has_form && !is_product))
      return false;
    const Tensors results = apply(instruction.operation, inputs);
    for (size_t i = 0; i < results.size(); ++i)
      state_.slots[instruction.outputs[i]] = constant_slot(results[i]);
    // The steps of a merge would take several times the weights' memory. Forms look behind these
    // two.
    if (is_among(call.name(), {"linear", "expand"})) return true;
    for (const ValueId id : instruction.inputs) {
      if (id != no_value && --uses_[id] == 0) state_.slots[id] = nullptr;
    }
    return true;
  }

  void translate(const Call& call) {
    const Instruction& instruction = call.first().call;
    if (passes_input_on(call)) {
      state_.slots[instruction.outputs[0]] = state_.slots[instruction.inputs[0]];
      return;
    }
    if (fold(call)) return;
    const Form* form = form_of(call.name());
    if (call.name() == "dropout_state") call.refuse("it is for training; call eval() on the model");
    if (form == nullptr) call.refuse("it has no ONNX form, and no decompose() into others that do");
    const Names results = (*form)(call);
    for (size_t i = 0; i < std::min(results.size(), instruction.outputs.size()); ++i)
      set_result(instruction.outputs[i], results[i]);
  }

  /// Only those that an output needs, so that no other can be the cause of a refusal.
  void translate_instructions() {
    const std::vector<Instruction>& instructions = traced_.instructions;
    std::vector<bool> is_needed(instructions.size());
    const auto need = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) {
        if (id == no_value) continue;
        ++uses_[id];
        if (const std::optional<size_t> maker = state_.makers[id]) is_needed[*maker] = true;
      }
    };
    need(traced_.outputs);
    for (size_t i = instructions.size(); i-- > 0;) {
      if (!is_needed[i]) continue;
      const bool is_check = instructions[i].operation.name() == "assert";
      need(is_check ? std::vector{instructions[i].inputs[0]} : instructions[i].inputs);
    }
    for (size_t i = 0; i < instructions.size(); ++i) {
      if (is_needed[i]) translate({state_, i});
    }
  }

  Translation state_;
  const FunctionTrace& traced_;
  std::map<Series, std::string> size_names_;
  std::map<ValueId, int64_t> uses_;  // Those that have not been folded away.
};

DynamicAxes batch_axes(const Tensors& examples) {
  DynamicAxes axes(examples.size());
  for (size_t i = 0; i < examples.size() && examples[0].dim() > 0; ++i) {
    if (examples[i].dim() > 0 && examples[i].size(0) == examples[0].size(0)) axes[i][0] = "batch";
  }
  return axes;
}

}  // namespace
}  // namespace onnx

void export_onnx(const TracedFunction& function, const Tensors& examples,
                 const std::filesystem::path& path, const OnnxOptions& options) {
  require<UsageError>(std::ranges::all_of(examples, &Tensor::defined),
                      "export_onnx: an example is undefined");
  require<UsageError>(path.has_filename(), "export_onnx: '{}' is not the path of a file",
                      path.string());
  const onnx::DynamicAxes axes = options.dynamic_axes.value_or(onnx::batch_axes(examples));
  std::vector<FunctionTrace> probes = onnx::probe(function, examples, axes);
  const NoGrad no_grad;
  const Autocast exact(std::nullopt);
  const onnx::Translator translator(std::move(probes), axes, options);
  onnx::write_model(translator.graph(), expand_home(path), options);
}

void export_onnx(const std::function<Tensor(const Tensors&)>& function, const Tensors& examples,
                 const std::filesystem::path& path, const OnnxOptions& options) {
  export_onnx([&](const Tensors& inputs) { return Tensors{function(inputs)}; }, examples, path,
              options);
}

void export_onnx(const std::function<Tensor(const Tensor&)>& function, const Tensor& example,
                 const std::filesystem::path& path, const OnnxOptions& options) {
  export_onnx([&](const Tensors& inputs) { return function(inputs[0]); }, Tensors{example}, path,
              options);
}

}  // namespace stretto
