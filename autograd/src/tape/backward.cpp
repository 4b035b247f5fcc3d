#include "tape/backward.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <unordered_set>
#include <utility>

#include "autograd/fusible.h"
#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "stretto/runtime/factories.h"
#include "tape/leaf.h"
#include "tape/leaf_tracker.h"
#include "tape/node.h"

namespace stretto {
namespace {

/// A tensor, as the tape knows it.
using TapeValue = std::pair<TapeVertex*, int>;

TapeValue value_at(const Edge& edge) { return {edge.target.get(), edge.output}; }

bool may_add_to(const Tensor& total) { return is_exclusive(total) && !total.requires_grad(); }

void add_to(Tensor& total, const Tensor& gradient) {
  if (total.defined() && !is_grad_enabled() && may_add_to(total)) return total += gradient;
  total = total.defined() ? total + gradient : gradient;
}

/// The part of the tape between some outputs and some inputs.
class Subgraph {
 public:
  Subgraph(const Tensors& outputs, const Tensors& inputs) {
    uint64_t oldest = UINT64_MAX;
    for (const Tensor& input : inputs) {
      if (!input.defined()) continue;
      const Edge edge = edge_to(input);
      gradients.emplace(value_at(edge), Tensor());
      oldest = std::min(oldest, edge.target->is_leaf() ? 0 : as_node(*edge.target).sequence());
    }
    std::map<uint64_t, TapeNode*> nodes;
    std::vector<TapeNode*> open;
    const auto visit = [&](const Edge& edge) {
      if (!edge.target) return;
      if (gradients.contains(value_at(edge))) reached_.insert(value_at(edge));
      if (edge.target->is_leaf()) return;
      TapeNode& node = as_node(*edge.target);
      if (node.sequence() > oldest && nodes.emplace(node.sequence(), &node).second)
        open.push_back(&node);
    };
    for (const Tensor& output : outputs) visit(edge_to(output));
    while (!open.empty()) {
      const TapeNode& node = *open.back();
      open.pop_back();
      std::ranges::for_each(node.edges(), visit);
    }
    for (const auto& [sequence, node] : nodes) {
      if (std::ranges::any_of(node->edges(), [this](const Edge& edge) { return contains(edge); }))
        inner_.insert(node);
    }
  }

  /// Whether a gradient along `edge` is that of an input, or leads to one.
  bool contains(const Edge& edge) const {
    return edge.target &&
           (inner_.contains(edge.target.get()) || gradients.contains(value_at(edge)));
  }

  bool reaches(const Tensor& input) const { return reached_.contains(value_at(edge_to(input))); }

  std::map<TapeValue, Tensor> gradients;  ///< Of the inputs.

 private:
  std::unordered_set<const TapeVertex*> inner_;
  std::set<TapeValue> reached_;
};

/// Visits nodes from the newest to the oldest, so that each has had all its gradient by its turn.
/// With a subgraph it keeps to that, and fills in its gradients; without, those of the leaves.
class BackwardPass : public GradientTotals {
 public:
  BackwardPass(bool retain_graph, bool create_graph, Subgraph* subgraph)
      : recording_(create_graph),
        retain_graph_(retain_graph),
        subgraph_(subgraph),
        writer_(subgraph == nullptr) {}

  void start(const Tensor& output, const Tensor& gradient) {
    const Edge edge = edge_to(output);
    if (is_wanted(edge)) deliver(edge, to(gradient, output.dtype()));
  }

  void run(LeafTracker* tracker = nullptr) try {
    while (!waiting_.empty()) {
      auto [node, grads, second_term] =
          std::move(waiting_.extract(std::prev(waiting_.end())).mapped());
      step(*node, std::move(grads), std::move(second_term));
      if (tracker == nullptr) continue;
      writer_.flush();
      tracker->done_from(node->sequence());
    }
    for (const auto& [edge, total] : held_) {
      const Tensor gradient = run_hooks(as_leaf(*edge.target).hooks, total);
      subgraph_ != nullptr ? collect(value_at(edge), gradient) : accumulate(edge, gradient);
    }
    writer_.flush();
    if (tracker != nullptr) tracker->done_from(0);
  } catch (...) {
    writer_.flush();  // Those leaves already say that they have a gradient.
    throw;
  }

  Tensor so_far(const Edge& edge) override {
    Tensor* total = nullptr;
    if (!edge.target->is_leaf()) {
      const auto entry = waiting_.find(as_node(*edge.target).sequence());
      if (entry != waiting_.end()) total = &entry->second.grads[edge.output];
    } else if (goes_straight_to_leaf(edge)) {
      return as_leaf(*edge.target).gradient_to_change(edge.spec.dtype, edge.spec.device);
    } else if (const auto place = held_places_.find(edge.target.get());
               place != held_places_.end()) {
      total = &held_[place->second].second;
    }
    if (total == nullptr || !total->defined()) return {};
    if (!may_add_to(*total)) *total = clone(*total);
    return *total;
  }

 private:
  struct Waiting {
    std::shared_ptr<TapeNode> node;
    Tensors grads;
    Tensor second_term{};  // Of its gradient, if the node can add that without a pass of its own.
  };

  bool is_wanted(const Edge& edge) const {
    return subgraph_ != nullptr ? subgraph_->contains(edge) : edge.target != nullptr;
  }

  bool goes_straight_to_leaf(const Edge& edge) const {
    return subgraph_ == nullptr && as_leaf(*edge.target).hooks.empty();
  }

  void accumulate(const Edge& edge, const Tensor& gradient) {
    as_leaf(*edge.target)
        .accumulate(gradient, views::dense_strides(edge.spec.shape, edge.strides), edge.spec.dtype,
                    &writer_);
  }

  void collect(const TapeValue& value, const Tensor& gradient) const {
    const auto input = subgraph_->gradients.find(value);
    if (input != subgraph_->gradients.end()) input->second = gradient;
  }

  void deliver(const Edge& edge, const Tensor& gradient) {
    if (!edge.target->is_leaf()) {
      Waiting& entry = waiting_[as_node(*edge.target).sequence()];
      if (!entry.node)
        entry = {std::static_pointer_cast<TapeNode>(edge.target),
                 Tensors(as_node(*edge.target).output_count())};
      Tensor& total = entry.grads[edge.output];
      add_to(entry.node->accepts_second_term && total.defined() ? entry.second_term : total,
             gradient);
    } else if (goes_straight_to_leaf(edge)) {
      accumulate(edge, gradient);
    } else {
      const auto [place, is_new] = held_places_.emplace(edge.target.get(), held_.size());
      if (is_new) held_.emplace_back(edge, Tensor());
      add_to(held_[place->second].second, to(gradient, edge.spec.dtype));
    }
  }

  /// The gradients of the node's outputs are complete.
  void announce(TapeNode& node, Tensors& grads) const {
    for (int output = 0; output < std::ssize(grads); ++output) {
      Tensor& gradient = grads[output];
      if (!gradient.defined()) continue;
      if (node.has_watchers()) {
        gradient = run_hooks(node.watchers(output).hooks, gradient);
        TapeNode::Watchers& watchers = node.watchers(output);
        if (watchers.retains_grad && subgraph_ == nullptr)
          add_to(watchers.retained, clone(gradient));
      }
      if (subgraph_ != nullptr) collect({&node, output}, gradient);
    }
  }

  void step(TapeNode& node, Tensors grads, Tensor second_term) {
    if (second_term.defined() && (node.has_watchers() || subgraph_ != nullptr))
      add_to(grads[0], std::exchange(second_term, {}));
    announce(node, grads);
    BackwardContext context{.retain_graph = retain_graph_, .second_term = std::move(second_term)};
    for (const Edge& edge : node.edges()) context.needs.push_back(is_wanted(edge));
    if (std::ranges::find(context.needs, true) == context.needs.end()) return;
    const Gradients gradients =
        node.differentiate(std::exchange(grads, {}), std::move(context), *this);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) deliver(node.edges()[i], gradients[i]);
    }
  }

  GradMode recording_;
  Autocast no_autocast_{std::nullopt};  // Each gradient has the type that the forward pass chose.
  bool retain_graph_;
  Subgraph* subgraph_;
  LeafWriter writer_;
  std::map<uint64_t, Waiting> waiting_;
  // The sums for leaves that must be complete before anything sees them, in order of arrival.
  std::vector<std::pair<Edge, Tensor>> held_;
  std::map<const TapeVertex*, size_t> held_places_;
};

void check_differentiable(std::string_view op, std::string_view what, const Tensor& x) {
  require(active_trace == nullptr,
          "{}: a backward pass cannot be traced; run it on the Program's results", op);
  check_current(op, x);
  require(x.requires_grad(),
          "{}: {}, a {} tensor of shape {}, has no gradient: it was not computed, with gradients "
          "enabled, from a tensor that requires one",
          op, what, x.dtype(), x.shape());
}

Tensor first_gradient(std::string_view op, const Tensor& output, const Tensor& given) {
  require(given.defined() || output.numel() == 1,
          "{}: a tensor of shape {} needs a gradient to start from; reduce it to one value", op,
          output.shape());
  if (!given.defined()) return ones_like(output);
  require(given.shape() == output.shape(), "{}: a gradient of shape {} does not fit shape {}", op,
          given.shape(), output.shape());
  check_same_device(op, output, {given});
  return given;
}

void run_backward(const Tensor& output, const BackwardOptions& options,
                  const GradientWatch* watch) {
  const Undeferred after_forward("");
  check_differentiable("backward", "the output", output);
  require(!LeafTracker::is_active,
          "backward: a pass within another hides its gradients from the ranks; average them "
          "afterwards, as ddp_sync_strategy forced_sync does");
  const Tensor gradient = first_gradient("backward", output, options.gradient);
  const auto tracker =
      watch != nullptr ? std::make_unique<LeafTracker>(*watch, edge_to(output)) : nullptr;
  BackwardPass pass(options.retain_graph, false, nullptr);
  pass.start(output, gradient);
  pass.run(tracker.get());
}

Tensors run_within(Subgraph& subgraph, const Tensors& outputs, const Tensors& grads,
                   const Tensors& inputs, const GradOptions& options) {
  BackwardPass pass(options.retain_graph.value_or(options.create_graph), options.create_graph,
                    &subgraph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (grads[i].defined()) pass.start(outputs[i], grads[i]);
  }
  pass.run();
  Tensors gradients;
  for (const Tensor& input : inputs)
    gradients.push_back(input.defined() ? subgraph.gradients.at(value_at(edge_to(input)))
                                        : Tensor());
  return gradients;
}

}  // namespace

bool is_exclusive(const Tensor& x) {
  const std::shared_ptr<Storage>& storage = x.storage();
  return TapeLink::is_only_handle(x) && storage.use_count() == 1 && storage->counts_all_changes() &&
         !storage->is_read_only() && views::is_dense(x);
}

void Tensor::backward() const { run_backward(*this, {}, nullptr); }
void Tensor::backward(const BackwardOptions& options) const {
  run_backward(*this, options, nullptr);
}
void backward_watched(const Tensor& loss, const GradientWatch& watch) {
  run_backward(loss, {}, &watch);
}

Tensors gradients_of(const Tensors& outputs, const Tensors& grads, const Tensors& inputs,
                     const GradOptions& options) {
  Subgraph subgraph(outputs, inputs);
  return run_within(subgraph, outputs, grads, inputs, options);
}

Tensors grad(const Tensor& output, const Tensors& inputs, const GradOptions& options) {
  const Undeferred after_forward("");
  if (!options.allow_unused) check_differentiable("grad", "the output", output);
  for (size_t i = 0; i < inputs.size(); ++i)
    check_differentiable("grad", fmt::format("input {}", i), inputs[i]);
  Subgraph subgraph({output}, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(
        options.allow_unused || subgraph.reaches(inputs[i]),
        "grad: the output was not computed from input {}, of shape {}; allow_unused permits that",
        i, inputs[i].shape());
  }
  const Tensor first = first_gradient("grad", output, options.gradient);
  Tensors gradients = run_within(subgraph, {output}, {first}, inputs, options);

  // Operations pass a gradient on unchanged where they can, but each result must be the caller's
  // own.
  const GradMode recording(options.create_graph);
  std::set<const Storage*> taken{first.storage().get()};
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& gradient = gradients[i];
    if (!gradient.defined()) {
      if (subgraph.reaches(inputs[i])) gradient = zeros_like(inputs[i]);
    } else if (!views::is_dense(gradient) || !taken.insert(gradient.storage().get()).second) {
      gradient = clone(gradient);
    } else if (!options.create_graph) {
      gradient = gradient.detach();
    }
  }
  return gradients;
}

}  // namespace stretto
