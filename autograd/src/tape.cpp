#include "stretto/autograd/tape.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "autograd/gradient_watch.h"
#include "checks.h"
#include "core/autograd_slot.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "core/profiling.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/shaping.h"
#include "stretto/core/storage.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

thread_local bool grad_enabled = true;
thread_local bool is_pass_watched = false;

/// The way back to one input of an operation; `target` is null if it wants no gradient.
struct Edge {
  std::shared_ptr<AutogradSlot> target;
  Shape shape;
  Shape strides;
  DType dtype{};
};

/// Gathers the gradient of a tensor that asked for one.
///
/// A place that it is given serves step after step. So callers get that memory under a storage of
/// its own, which moves away with its values if any of them still holds it when it is cleared.
class Leaf : public AutogradSlot {
 public:
  bool is_result() const override { return false; }

  Tensor grad() const override {
    if (!has_grad_) return {};
    // A graph reuses all its memory anyway, and must not depend on a storage that may move.
    return is_placed() && !is_capturing() ? lent_.detach() : buffer_;
  }

  void clear_grad() override {
    if (!is_placed()) {
      buffer_ = {};
    } else if (lent_.storage().use_count() > 1 && !is_capturing()) {
      move_out();
      lent_ = views::alias(buffer_);
    }
    has_grad_ = false;
  }

  /// Converts as it copies, so a gradient in 16 bits costs no pass of its own.
  void accumulate(const Tensor& gradient, const Shape& strides, DType dtype) {
    const bool leaf_has_moved =
        buffer_.defined() && (buffer_.device() != gradient.device() || buffer_.dtype() != dtype);
    if (!buffer_.defined() || leaf_has_moved) {
      const Tensor flat = empty({gradient.numel()}, {dtype, gradient.device()});
      const Tensor fresh = views::restride(flat, gradient.shape(), strides);
      if (has_grad_) copy_(fresh, buffer_);
      buffer_ = fresh;
      lent_ = {};
    }
    has_grad_ ? buffer_ += gradient : copy_(buffer_, gradient);
    note_written();
  }

  bool is_placed() const { return lent_.defined(); }

  void note_written() {
    has_grad_ = true;
    if (is_placed()) lent_.storage()->mutable_data();
  }

  void leave_place() {
    if (!is_placed()) return;
    if (has_grad_) move_out();
    buffer_ = has_grad_ ? lent_ : Tensor();
    lent_ = {};
  }

  void place(const Tensor& buffer) {
    const Tensor present = !has_grad_ ? Tensor() : is_placed() ? lent_ : buffer_.detach();
    if (has_grad_) copy_(buffer, buffer_);
    const bool can_follow = has_grad_ && present.device() == buffer.device() &&
                            present.dtype() == buffer.dtype() &&
                            present.strides() == buffer.strides();
    if (can_follow) views::relocate(*present.storage(), buffer);
    lent_ = can_follow ? present : views::alias(buffer);
    buffer_ = buffer;
  }

 private:
  void move_out() const {
    const int64_t extent = views::extent(buffer_.shape(), buffer_.strides());
    views::relocate(*lent_.storage(), clone(views::restride(buffer_, {extent}, {1})));
  }

  Tensor buffer_;
  Tensor lent_;  // Defined while the buffer is a place that it was given.
  bool has_grad_ = false;
};

/// One recorded operation.
class Node : public AutogradSlot {
 public:
  Node(std::string_view name, std::vector<Edge> edges, BackwardFunction backward, bool is_reusable)
      : name_(name),
        edges_(std::move(edges)),
        backward_(std::move(backward)),
        is_reusable_(is_reusable) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  ~Node() override {
    // Unlinked in a loop, because recursion down a long tape would overflow the stack.
    backward_ = nullptr;
    while (!edges_.empty()) {
      const std::shared_ptr<AutogradSlot> target = std::move(edges_.back().target);
      edges_.pop_back();
      if (target.use_count() != 1 || !target->is_result()) continue;
      std::vector<Edge>& inherited = static_cast<Node&>(*target).edges_;
      std::ranges::move(inherited, std::back_inserter(edges_));
      inherited.clear();
    }
  }

  bool is_result() const override { return true; }
  Tensor grad() const override { return {}; }
  void clear_grad() override {}

  uint64_t sequence() const { return sequence_; }
  const std::vector<Edge>& edges() const { return edges_; }

  /// Gradients that fit their edges.
  Gradients differentiate(const Tensor& grad_output, bool retain_graph) try {
    require(backward_ != nullptr,
            "an earlier backward pass released its activations; give that one retain_graph");
    const RunningModule running(module_);
    BackwardContext context{.retain_graph = retain_graph};
    for (const Edge& edge : edges_) context.needs.push_back(edge.target != nullptr);
    Gradients gradients = retain_graph || is_reusable_
                              ? backward_(grad_output, context)
                              : std::exchange(backward_, nullptr)(grad_output, context);
    require(gradients.size() == edges_.size(), "it returned {} gradients for {} inputs",
            gradients.size(), edges_.size());
    for (size_t i = 0; i < edges_.size(); ++i) {
      const bool is_used = edges_[i].target && gradients[i].defined();
      gradients[i] = is_used ? fit(gradients[i], edges_[i]) : Tensor();
    }
    return gradients;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("backward of {}: {}", name_, error.what());
  }

 private:
  static Tensor fit(const Tensor& gradient, const Edge& edge) {
    const int added = gradient.dim() - edge.shape.size();
    bool fits = added >= 0;
    Shape broadcast_dims;
    for (int dim = 0; fits && dim < gradient.dim(); ++dim) {
      if (dim >= added && gradient.size(dim) == edge.shape[dim - added]) continue;
      fits = dim < added || edge.shape[dim - added] == 1;
      broadcast_dims.push_back(dim);
    }
    require(fits, "a gradient of shape {} does not fit an input of shape {}", gradient.shape(),
            edge.shape);
    if (broadcast_dims.empty()) {
      return edge.target->is_result() ? to(gradient.detach(), edge.dtype) : gradient.detach();
    }
    return to(reshape(sum(gradient, broadcast_dims), edge.shape), edge.dtype);
  }

  inline static std::atomic<uint64_t> nodes_made = 0;

  uint64_t sequence_ = nodes_made++;
  const void* module_ = running_module;
  std::string name_;
  std::vector<Edge> edges_;
  BackwardFunction backward_;
  bool is_reusable_;
};

Edge edge_to(const Tensor& input) {
  if (!input.defined() || !input.requires_grad()) return {};
  std::shared_ptr<AutogradSlot>& slot = input.autograd_slot();
  if (!slot) slot = std::make_shared<Leaf>();
  return {slot, input.shape(), views::dense_strides(input), input.dtype()};
}

Leaf& leaf_of(std::string_view op, const Tensor& x, const Tensor& gradient) {
  require(x.shape() == gradient.shape() && x.dtype() == gradient.dtype(),
          "{}: a {} gradient of shape {} does not fit a {} tensor of shape {}", op,
          gradient.dtype(), gradient.shape(), x.dtype(), x.shape());
  std::shared_ptr<AutogradSlot>& slot = x.autograd_slot();
  if (!slot) slot = std::make_shared<Leaf>();
  require(!slot->is_result(), "{}: the tensor is the result of a recorded operation", op);
  return static_cast<Leaf&>(*slot);
}

/// Tells a GradientWatch of each leaf, once the pass is beyond the oldest node that leads to it.
class LeafTracker {
 public:
  LeafTracker(const GradientWatch& watch, const Edge& start) : watch_(watch) {
    const std::map<const AutogradSlot*, uint64_t> oldest = oldest_users(start);
    for (size_t i = 0; i < watch.leaves.size(); ++i) {
      const auto found = oldest.find(watch.leaves[i].autograd_slot().get());
      if (found != oldest.end()) coming_.emplace(found->second, i);
    }
    std::vector<size_t> order;
    order.reserve(coming_.size());
    for (const auto& [sequence, leaf] : coming_) order.push_back(leaf);
    watch.begin(order);
    is_pass_watched = true;
  }
  LeafTracker(const LeafTracker&) = delete;
  LeafTracker& operator=(const LeafTracker&) = delete;
  ~LeafTracker() { is_pass_watched = false; }

  void note_done_from(uint64_t sequence) {
    while (!coming_.empty() && coming_.begin()->first >= sequence)
      watch_.is_whole(coming_.extract(coming_.begin()).mapped());
  }

 private:
  static std::map<const AutogradSlot*, uint64_t> oldest_users(const Edge& start) {
    std::map<const AutogradSlot*, uint64_t> oldest{{start.target.get(), UINT64_MAX}};
    for (std::vector<const AutogradSlot*> open{start.target.get()}; !open.empty();) {
      const AutogradSlot* slot = open.back();
      open.pop_back();
      if (!slot->is_result()) continue;
      const auto& node = static_cast<const Node&>(*slot);
      for (const Edge& edge : node.edges()) {
        if (!edge.target) continue;
        const auto [entry, is_new] = oldest.emplace(edge.target.get(), node.sequence());
        entry->second = std::min(entry->second, node.sequence());
        if (is_new) open.push_back(edge.target.get());
      }
    }
    return oldest;
  }

  const GradientWatch& watch_;
  std::multimap<uint64_t, size_t, std::greater<>> coming_;
};

/// Visits nodes from the newest to the oldest, so that each has had all its gradient by its turn.
class BackwardPass {
 public:
  void deliver(const Edge& edge, const Tensor& gradient) {
    if (!edge.target->is_result()) {
      static_cast<Leaf&>(*edge.target).accumulate(gradient, edge.strides, edge.dtype);
      return;
    }
    auto node = std::static_pointer_cast<Node>(edge.target);
    Waiting& entry = waiting_[node->sequence()];
    entry = {std::move(node), entry.gradient.defined() ? entry.gradient + gradient : gradient};
  }

  void run(bool retain_graph, LeafTracker* tracker) {
    while (!waiting_.empty()) {
      auto [node, gradient] = std::move(waiting_.extract(std::prev(waiting_.end())).mapped());
      const Gradients gradients = node->differentiate(std::exchange(gradient, {}), retain_graph);
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (gradients[i].defined()) deliver(node->edges()[i], gradients[i]);
      }
      if (tracker != nullptr) tracker->note_done_from(node->sequence());
    }
    if (tracker != nullptr) tracker->note_done_from(0);
  }

 private:
  struct Waiting {
    std::shared_ptr<Node> node;
    Tensor gradient;
  };

  std::map<uint64_t, Waiting> waiting_;
};

void run_backward(const Tensor& self, const BackwardOptions& options, const GradientWatch* watch) {
  require(!is_pass_watched,
          "backward: a pass within another hides its gradients from the ranks; average them "
          "afterwards, as ddp_sync_strategy forced_sync does");
  const NoGrad no_grad;
  const Autocast off(std::nullopt);  // Each gradient has the type that the forward pass chose.
  require(options.gradient.defined() || self.numel() == 1,
          "backward: a tensor of shape {} needs a gradient to start from; reduce it to one value",
          self.shape());
  const Tensor seed = options.gradient.defined() ? options.gradient.detach() : ones_like(self);
  require(seed.shape() == self.shape(), "backward: a gradient of shape {} does not fit shape {}",
          seed.shape(), self.shape());
  check_same_device("backward", self, {seed});
  const Edge start = edge_to(self);
  const auto tracker = watch != nullptr ? std::make_unique<LeafTracker>(*watch, start) : nullptr;
  BackwardPass pass;
  pass.deliver(start, to(seed, self.dtype()));
  pass.run(options.retain_graph, tracker.get());
}

Tensor link(std::string_view name, const std::vector<Tensor>& inputs, const Tensor& output,
            BackwardFunction backward, bool is_reusable) {
  Tensor result = output.detach();
  if (!grad_enabled || !is_floating(output.dtype())) return result;
  std::vector<Edge> edges;
  bool is_wanted = false;
  for (const Tensor& input : inputs) {
    is_wanted |= edges.emplace_back(edge_to(input)).target != nullptr;
  }
  if (!is_wanted) return result;
  if (!backward) {
    backward = [](const Tensor&, const BackwardContext&) -> Gradients {
      fail("it has no gradient");
    };
  }
  result.autograd_slot() =
      std::make_shared<Node>(name, std::move(edges), std::move(backward), is_reusable);
  return result;
}

}  // namespace

void Tensor::backward() const { backward({}); }

void Tensor::backward(const BackwardOptions& options) const {
  require(
      requires_grad(),
      "backward: this {} tensor of shape {} has no gradient: it was not computed, with gradients "
      "enabled, from a tensor that requires one",
      dtype(), shape());
  run_backward(*this, options, nullptr);
}

void backward_watched(const Tensor& loss, const GradientWatch& watch) {
  if (!loss.requires_grad()) return loss.backward();  // Which says what is wrong.
  run_backward(loss, {}, &watch);
}

bool is_grad_enabled() { return grad_enabled; }

GradMode::GradMode(bool enabled) : previous_(std::exchange(grad_enabled, enabled)) {}

GradMode::~GradMode() { grad_enabled = previous_; }

SavedTensor::SavedTensor(const Tensor& tensor) {
  if (!tensor.defined()) return;
  tensor_ = tensor.detach();
  version_ = tensor.storage()->version();
}

const Tensor& SavedTensor::get() const {
  if (tensor_.defined()) {
    require(
        tensor_.storage()->version() == version_,
        "it needs a {} tensor of shape {} that has been changed in place since the forward pass",
        tensor_.dtype(), tensor_.shape());
  }
  return tensor_;
}

Tensor record(std::string_view name, const std::vector<Tensor>& inputs, const Tensor& output,
              BackwardFunction backward) {
  return link(name, inputs, output, std::move(backward), false);
}

Tensor record_view(std::string_view name, const Tensor& input, const Tensor& view,
                   BackwardFunction backward) {
  return link(name, {input}, view, std::move(backward), true);
}

void set_grad(const Tensor& leaf, const Tensor& gradient) {
  const NoGrad no_grad;
  Leaf& slot = leaf_of("set_grad", leaf, gradient);
  const Tensor source = to(gradient, leaf.device());
  slot.clear_grad();
  slot.accumulate(source, views::dense_strides(leaf), leaf.dtype());
}

void place_grad(const Tensor& leaf, const Tensor& buffer) {
  const NoGrad no_grad;
  Leaf& slot = leaf_of("place_grad", leaf, buffer.defined() ? buffer : leaf);
  buffer.defined() ? slot.place(buffer) : slot.leave_place();
}

void mark_grad_written(const Tensor& leaf) {
  Leaf& slot = leaf_of("mark_grad_written", leaf, leaf);
  require(slot.is_placed(), "mark_grad_written: the gradient has no place; call place_grad");
  slot.note_written();
}

}  // namespace stretto
