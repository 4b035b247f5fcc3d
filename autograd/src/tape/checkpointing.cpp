#include "stretto/autograd/checkpointing.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/sync_batch_norm.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/random.h"
#include "stretto/runtime/launch.h"
#include "tape/node.h"

// The function runs as usual, and then its nodes lose their activations. Running it again makes the
// same nodes in the same order, and their activations move into the first ones. So the tape keeps
// its shape, and hooks, `grad` and the averaging over ranks need know nothing of this.
namespace stretto {
namespace {

using CheckpointedFunction = std::function<Tensors(const Tensors&)>;
using TapeNodes = std::vector<std::shared_ptr<TapeNode>>;

thread_local bool recomputing = false;

/// Sets a variable until the end of the scope.
template <class T>
class Assigned {
 public:
  Assigned(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Assigned(const Assigned&) = delete;
  Assigned& operator=(const Assigned&) = delete;
  ~Assigned() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// Lets the second call draw what the first did.
class RandomReplay {
 public:
  explicit RandomReplay(Device device) : device_(device) {
    between_draws([first = first_] { *first = default_generator(); });
  }

  void during(const std::function<void()>& work) const {
    const auto later = std::make_shared<Generator>(0);
    between_draws([later, first = first_] { *later = std::exchange(default_generator(), *first); });
    const auto resume = [&] { between_draws([later] { default_generator() = *later; }); };
    try {
      work();
    } catch (...) {
      resume();
      throw;
    }
    resume();
  }

 private:
  /// A Graph draws before each replay, in the order of its uploads, so there this is one of them.
  void between_draws(const std::function<void()>& action) const {
    if (!is_capturing()) return action();
    uploaded(device_, DType::uint8, {1}, [action](const Tensor& host) {
      *host.mutable_data<uint8_t>() = 0;
      action();
    });
  }

  Device device_;
  std::shared_ptr<Generator> first_ = std::make_shared<Generator>(0);
};

class CheckpointedCall : public Recomputation,
                         public std::enable_shared_from_this<CheckpointedCall> {
 public:
  CheckpointedCall(CheckpointedFunction function, const Tensors& inputs, Device device)
      : function_(std::move(function)), random_(device) {
    for (const Tensor& input : inputs)
      inputs_.emplace_back(SavedTensor(input), input.defined() && input.requires_grad());
  }

  Tensors run(const Tensors& inputs) {
    TapeNodes nodes;
    Tensors outputs = call(inputs, [&](const std::shared_ptr<TapeNode>& node, const Tensors& used) {
      nodes.push_back(node);
      for (size_t i = 0; i < used.size(); ++i) {
        const auto& target = node->edges()[i].target;
        if (target && target->is_leaf()) parameters_.emplace_back(used[i]);
      }
    });
    for (const std::shared_ptr<TapeNode>& node : nodes) {
      nodes_.emplace_back(node, std::string(node->operation().name()));
      if (node->activations.empty()) continue;
      node->activations = {};
      node->recomputation = shared_from_this();
    }
    return outputs;
  }

  void restore() override {
    for (const SavedTensor& parameter : parameters_) parameter.get();
    Tensors inputs;
    for (const auto& [saved, requires_grad] : inputs_) {
      const Tensor& input = saved.get();
      inputs.push_back(input.defined() ? input.detach().set_requires_grad(requires_grad) : input);
    }
    const Assigned<bool> flag(recomputing, true);
    const GradMode recording(true);
    const Autocast autocast(autocast_);
    const KernelPolicyScope policy(policy_);
    const SyncBatchNorm sync(ranks_, counts_in_statistics_);
    TapeNodes fresh;
    random_.during([&] {
      call(inputs,
           [&](const std::shared_ptr<TapeNode>& node, const Tensors&) { fresh.push_back(node); });
    });

    const auto is_same = [](const auto& first, const auto& second) {
      return first.second == second->operation().name();
    };
    require(std::ranges::equal(nodes_, fresh, is_same),
            "checkpoint: the function ran other operations when it was called again; has a module "
            "changed its mode?");
    for (size_t i = 0; i < fresh.size(); ++i) {
      const std::shared_ptr<TapeNode> node = nodes_[i].first.lock();
      if (node && node->recomputation) node->activations = std::move(fresh[i]->activations);
    }
  }

 private:
  Tensors call(const Tensors& inputs, const NodeListener& listener) const {
    const Assigned<const NodeListener*> listening(node_listener, &listener);
    return function_(inputs);
  }

  CheckpointedFunction function_;
  std::vector<std::pair<SavedTensor, bool>> inputs_;  // With whether each requires a gradient.
  std::vector<SavedTensor> parameters_;               // The second call must find them unchanged.
  std::vector<std::pair<std::weak_ptr<TapeNode>, std::string>> nodes_;  // With their names.
  RandomReplay random_;
  std::optional<DType> autocast_ = autocast_type();
  KernelPolicy policy_ = kernel_policy();
  CommunicatorPtr ranks_ = SyncBatchNorm::ranks();
  bool counts_in_statistics_ = SyncBatchNorm::counts();
};

}  // namespace

Tensors checkpoint(const CheckpointedFunction& function, const Tensors& inputs) {
  const auto first = std::ranges::find_if(inputs, &Tensor::defined);
  require(first != inputs.end(), "checkpoint: the function needs an input");
  if (!is_grad_enabled() || active_trace != nullptr) return function(inputs);
  return std::make_shared<CheckpointedCall>(function, inputs, first->device())->run(inputs);
}

Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& input) {
  return checkpoint([function](const Tensors& inputs) { return Tensors{function(inputs[0])}; },
                    Tensors{input})[0];
}

bool is_recomputing() { return recomputing; }

}  // namespace stretto
