#include "stretto/autograd/operation.h"

#include <algorithm>
#include <utility>

#include "autograd/decomposing.h"
#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/pager.h"
#include "core/memory/storage.h"
#include "ops/common.h"
#include "stretto/autograd/autocast.h"
#include "stretto/runtime/factories.h"
#include "tape/leaf.h"
#include "tape/node.h"

namespace stretto {
namespace {

/// Null if no gradient will pass through the call.
std::shared_ptr<TapeNode> node_for(const Operation& operation, const Tensors& inputs,
                                   const std::vector<TensorSpec>& results) {
  const auto wants_gradient = [](const Tensor& x) { return x.defined() && x.requires_grad(); };
  const auto has_gradient = [](const TensorSpec& spec) { return is_floating(spec.dtype); };
  if (!is_grad_enabled() || std::ranges::none_of(inputs, wants_gradient) ||
      std::ranges::none_of(results, has_gradient))
    return nullptr;

  auto node = std::make_shared<TapeNode>(operation, inputs, results.size());
  if (operation.differentiates_decomposition()) {
    for (size_t i = 0; i < inputs.size(); ++i) node->keep(i, inputs[i]);
  }
  return node;
}

/// A Program is made from `infer` alone, so `forward` must keep to it.
void check_outputs(const Operation& operation, const Tensors& outputs,
                   const std::vector<TensorSpec>& results) {
  require(outputs.size() == results.size(), "{}: forward gave {} outputs, and infer {}",
          operation.name(), outputs.size(), results.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const auto& [shape, dtype, device] = results[i];
    if (output.shape() == shape && output.dtype() == dtype && output.device() == device) continue;
    fail("{}: forward gave a {} tensor of shape {} on {}, and infer a {} one of shape {} on {}",
         operation.name(), output.dtype(), output.shape(), output.device(), dtype, shape, device);
  }
}

/// Whether the inputs will be the same later, as far as the library can see.
bool can_wait(const Tensors& inputs) {
  return std::ranges::all_of(inputs, [](const Tensor& x) {
    return !x.defined() || Deferral::is_deferred(x) || x.storage()->counts_all_changes();
  });
}

}  // namespace

Tensors Operation::operator()(Tensors inputs) const {
  for (const Tensor& x : inputs) {
    if (x.defined() && TapeLink::is_outdated(x)) check_current(name(), x);
  }
  if (autocast_type()) autocast(inputs);
  const Autocast no_autocast(std::nullopt);
  if (active_trace != nullptr) return active_trace->record(*this, inputs);
  // One without inputs runs now, as a factory does, so that random numbers come in the same order.
  if (Deferral* deferral = Deferral::active(); deferral != nullptr && !inputs.empty()) {
    if (can_wait(inputs)) return deferral->record(*this, inputs);
    deferral->catch_up("an operation reads memory that the host program may change at any time");
  }
  const Undeferred now;
  const PagingScope paging;

  const std::vector<TensorSpec> results = infer(inputs);
  if (Decomposing::is_on) {
    if (std::optional<Tensors> outputs = decompose(inputs)) return std::move(*outputs);
  }
  const std::shared_ptr<TapeNode> node = node_for(*this, inputs, results);
  if (call_listener != nullptr) (*call_listener)(inputs, node);
  const NoGrad no_grad;
  Tensors outputs = forward(inputs, {inputs, results, node.get()});
  check_outputs(*this, outputs, results);

  for (int i = 0; i < std::ssize(outputs); ++i) {
    Tensor& output = outputs[i];
    if (!TapeLink::is_only_handle(output)) output = output.detach();
    const bool is_linked = node && is_floating(output.dtype());
    TapeLink::of(output) = is_linked ? TapeLink{node, i, true} : TapeLink();
  }
  return outputs;
}

std::string Attribute::text() const {
  return std::visit(
      []<class Value>(const Value& held) {
        if constexpr (std::is_pointer_v<Value>) {
          return fmt::format("{}", *held);
        } else {
          return held;
        }
      },
      value);
}

Operation Operation::with_attributes(
    const std::function<void(const std::vector<Attribute>&)>& change) const {
  std::shared_ptr<Held> copy = held_->copy();
  change(copy->attributes());
  return Operation(std::move(copy));
}

Tensor ForwardContext::new_result(size_t index, Layout layout) const {
  const auto& [shape, dtype, device] = results_[index];
  return empty(shape, {dtype, device, layout});
}

bool ForwardContext::needs_grad(size_t input) const {
  return node_ != nullptr && node_->edges()[input].target != nullptr;
}

void ForwardContext::keep_input(size_t index, const Tensor& equal) const {
  if (node_ != nullptr) node_->keep(index, equal);
}

void ForwardContext::keep_output(size_t index, const Tensor& output) const {
  if (node_ != nullptr) node_->keep(inputs_.size() + index, output);
}

void ForwardContext::keep_state(std::any state) const {
  if (node_ != nullptr) node_->activations.state = std::move(state);
}

void ForwardContext::accept_second_term() const {
  if (node_ != nullptr) node_->accepts_second_term = true;
}

Tensor GradientContext::input(size_t index) const { return node_.kept(index); }
Tensor GradientContext::output(size_t index) const {
  return node_.kept(node_.edges().size() + index);
}
const TensorSpec& GradientContext::input_spec(size_t index) const {
  return node_.edges()[index].spec;
}
const Shape& GradientContext::input_strides(size_t index) const {
  return node_.edges()[index].strides;
}

Tensor GradientContext::take_gradient_place(size_t input) const {
  const Edge* edge = &node_.edges()[input];
  if (!LeafWriter::is_filling_leaves() || !edge->target) return {};
  if (!edge->target->is_leaf()) {
    const TapeNode& maker = as_node(*edge->target);
    if (maker.operation().name() != narrowing_name || maker.has_watchers()) return {};
    edge = maker.edges().data();
  }
  if (!edge->target->is_leaf()) return {};
  Leaf& leaf = as_leaf(*edge->target);
  Tensor place = leaf.vacant_place();
  const bool fits = place.defined() && place.is_contiguous() && spec_of(place) == edge->spec &&
                    (place.dtype() == DType::float32 || place.dtype() == input_spec(input).dtype);
  if (!fits) return {};
  leaf.mark_written();
  return place;
}

Tensor GradientContext::gradient_so_far(size_t input) const {
  return needs[input] ? totals_.so_far(node_.edges()[input]) : Tensor();
}

Tensors GradientContext::take_grads() const {
  return std::exchange(grads_, Tensors(grads_.size()));
}

std::any& GradientContext::any_state() const { return node_.activations.state; }

}  // namespace stretto
