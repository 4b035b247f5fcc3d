#include "tape/node.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "autograd/fusible.h"
#include "core/check.h"
#include "core/memory/pager.h"
#include "core/profiling.h"
#include "ops/common.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/shaping.h"
#include "tape/backward.h"
#include "tape/leaf.h"

namespace stretto {
namespace {

std::atomic<uint64_t> nodes_made = 0;

/// Sums over the dimensions in which the input was broadcast.
Tensor fit_gradient(const Tensor& gradient, const Edge& edge) {
  const Shape& shape = edge.spec.shape;
  if (gradient.shape() == shape)
    return edge.target && edge.target->is_leaf() ? gradient : to(gradient, edge.spec.dtype);

  const int added = gradient.dim() - shape.size();
  bool fits = added >= 0;
  Shape broadcast_dims;
  for (int dim = 0; fits && dim < gradient.dim(); ++dim) {
    if (dim >= added && gradient.size(dim) == shape[dim - added]) continue;
    fits = dim < added || shape[dim - added] == 1;
    broadcast_dims.push_back(dim);
  }
  require(fits, "a gradient of shape {} does not fit an input of shape {}", gradient.shape(),
          shape);
  const Tensor total = sum(gradient, broadcast_dims);
  return to(total.shape() == shape ? total : reshape(total, shape), edge.spec.dtype);
}

}  // namespace

Gradients differentiate_decomposition(const Operation& operation, const Tensors& grads,
                                      const GradientContext& context) {
  const bool creates_graph = is_grad_enabled();
  const GradMode recording(true);
  // Each input gets a node of its own, so that one which was computed from another counts once.
  Tensors inputs(context.needs.size());
  Tensors wanted(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = context.input(i);
    if (context.needs[i]) wanted[i] = inputs[i] = reshape(inputs[i], inputs[i].shape());
  }
  return gradients_of(operation.decompose(inputs).value_or(Tensors()), grads, wanted,
                      {.create_graph = creates_graph});
}

Gradients traced_gradient(const Operation& operation, const Tensors& inputs, const Tensor& output,
                          const Tensor& grad, const std::vector<bool>& needs) {
  struct NoTotals : GradientTotals {
    Tensor so_far(const Edge& /*edge*/) override { return {}; }
  } totals;
  TapeNode node(operation, inputs, 1);
  for (size_t i = 0; i < inputs.size(); ++i) node.keep(i, inputs[i]);
  node.keep(inputs.size(), output);
  Tensors grads{grad};
  Gradients gradients = operation.gradient(grads, {{.needs = needs}, node, grads, totals})
                            .value_or(Gradients(inputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_used = needs[i] && gradients[i].defined();
    gradients[i] = is_used ? fit_gradient(gradients[i], node.edges()[i]) : Tensor();
  }
  return gradients;
}

Edge edge_to(const Tensor& input) {
  if (!input.defined()) return {};
  TapeLink& link = TapeLink::of(input);
  if (link.requires_grad && !link.vertex) link.vertex = std::make_shared<Leaf>();
  return {link.requires_grad ? link.vertex : nullptr, link.output, spec_of(input), input.strides()};
}

TapeNode::TapeNode(Operation operation, const Tensors& inputs, size_t outputs)
    : operation_(std::move(operation)),
      sequence_(++nodes_made),
      module_(running_module),
      output_count_(outputs) {
  edges_.reserve(inputs.size());
  for (const Tensor& input : inputs) edges_.push_back(edge_to(input));
}

TapeNode::~TapeNode() {
  // Unlinked in a loop, because recursion down a long tape would overflow the stack.
  activations = {};
  recomputation = nullptr;
  while (!edges_.empty()) {
    const std::shared_ptr<TapeVertex> target = std::move(edges_.back().target);
    edges_.pop_back();
    if (target.use_count() != 1 || target->is_leaf()) continue;
    std::vector<Edge>& inherited = as_node(*target).edges_;
    for (Edge& edge : inherited) {
      if (edge.target) edges_.push_back(std::move(edge));
    }
    inherited.clear();
  }
}

Tensor TapeNode::grad(int output) const {
  return has_watchers() ? watchers_[output].retained : Tensor();
}

void TapeNode::clear_grad(int output) {
  if (has_watchers()) watchers_[output].retained = {};
}

TapeNode::Watchers& TapeNode::watchers(int output) {
  watchers_.resize(output_count_);
  return watchers_[output];
}

void TapeNode::keep(size_t place, const Tensor& tensor) {
  activations.tensors.resize(edges_.size() + output_count_);
  activations.tensors[place] = SavedTensor(tensor);
}

Tensor TapeNode::kept(size_t place) {
  if (activations.tensors.empty()) return {};
  const Tensor& value = activations.tensors[place].get();
  if (!value.defined() || !is_grad_enabled() || is_tracing() || !is_floating(value.dtype()))
    return value;
  Tensor linked = value.detach();
  if (place >= edges_.size()) {
    TapeLink::of(linked) = {shared_from_this(), static_cast<int>(place - edges_.size()), true};
  } else if (const Edge& edge = edges_[place]; edge.target) {
    TapeLink::of(linked) = {edge.target, edge.output, true};
  }
  return linked;
}

Gradients TapeNode::call_gradient(const Tensors& grads, const GradientContext& context) {
  std::optional<Gradients> gradients;
  if (!is_grad_enabled()) gradients = operation_.fused_gradient(grads, context);
  if (!gradients) gradients = operation_.gradient(grads, context);
  if (gradients) return std::move(*gradients);
  require(operation_.differentiates_decomposition(), "it has no {}",
          is_grad_enabled() ? "second derivative, which create_graph asks for" : "gradient");
  return differentiate_decomposition(operation_, grads, context);
}

Gradients TapeNode::differentiate(Tensors grads, BackwardContext wanted,
                                  GradientTotals& totals) try {
  require(!is_released_,
          "an earlier backward pass released its activations; give that one retain_graph");
  if (recomputation && activations.empty()) recomputation->restore();
  const PagingScope paging;
  const RunningModule running(module_);
  const GradientContext context(std::move(wanted), *this, grads, totals);
  // A node that keeps nothing, such as a view's, serves any number of passes.
  is_released_ = !context.retain_graph && !activations.empty();
  Gradients gradients = call_gradient(grads, context);
  if (is_released_ || recomputation) activations = {};
  if (is_released_) recomputation = nullptr;

  require(gradients.size() == edges_.size(), "it returned {} gradients for {} inputs",
          gradients.size(), edges_.size());
  for (size_t i = 0; i < edges_.size(); ++i) {
    const bool is_used = context.needs[i] && gradients[i].defined();
    gradients[i] = is_used ? fit_gradient(gradients[i], edges_[i]) : Tensor();
  }
  return gradients;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  fail("backward of {}: {}", operation_.name(), error.what());
}

}  // namespace stretto
