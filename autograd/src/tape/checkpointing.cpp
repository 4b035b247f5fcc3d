#include "stretto/autograd/checkpointing.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/storage.h"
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

/// The memory that a call read, and that must therefore be unchanged when it is repeated.
class Dependencies {
 public:
  void add(const Tensors& inputs) {
    for (const Tensor& x : inputs) {
      if (x.defined())
        entries_.try_emplace(x.storage(), Entry{x.storage()->version(),
                                                x.storage()->recorded_assignments, spec_of(x)});
    }
  }

  /// What the call itself changed, such as running statistics, is its own to change. But the second
  /// call would change an input again, and would repeat an assignment to a captured tensor.
  void end_call(const Tensors& inputs, const Tensors& outputs) {
    for (const auto& entry : entries_) {
      const std::shared_ptr<Storage> storage = entry.first.lock();
      if (!storage || !has_changed(entry)) continue;
      const auto is_there = [&](const Tensor& x) { return x.defined() && x.storage() == storage; };
      const bool was_assigned = storage->recorded_assignments != entry.second.assignments;
      require(std::ranges::none_of(inputs, is_there) &&
                  (!was_assigned || std::ranges::any_of(outputs, is_there)),
              "checkpoint: the function changes a {} tensor of shape {} in place, and would do so "
              "again when it is repeated; let it change a clone",
              entry.second.spec.dtype, entry.second.spec.shape);
    }
    std::erase_if(entries_,
                  [](const auto& entry) { return entry.first.expired() || has_changed(entry); });
  }

  void check() const {
    for (const auto& entry : entries_) {
      require(!has_changed(entry),
              "checkpoint: it needs a {} tensor of shape {} that has been changed in place since "
              "the forward pass",
              entry.second.spec.dtype, entry.second.spec.shape);
    }
  }

 private:
  struct Entry {
    uint64_t version;
    uint32_t assignments;
    TensorSpec spec;
  };
  using Entries = std::map<std::weak_ptr<Storage>, Entry, std::owner_less<>>;

  static bool has_changed(const Entries::value_type& entry) {
    const std::shared_ptr<Storage> storage = entry.first.lock();
    return storage && storage->version() != entry.second.version;
  }

  Entries entries_;
};

/// Equal for two nodes only if one's activations can serve the other.
std::string signature_of(const TapeNode& node) {
  std::string text(node.operation().name());
  node.operation().with_attributes([&](const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) text.append(" ").append(attribute.text());
  });
  for (const Edge& edge : node.edges())
    text += fmt::format(" {}{}{}", edge.spec.dtype, edge.spec.shape, edge.target != nullptr);
  return text;
}

class CheckpointedCall : public Recomputation,
                         public std::enable_shared_from_this<CheckpointedCall> {
 public:
  CheckpointedCall(CheckpointedFunction function, Tensors inputs, Device device)
      : function_(std::move(function)), inputs_(std::move(inputs)), random_(device) {}

  Tensors run() {
    dependencies_.add(inputs_);
    TapeNodes nodes;
    Tensors outputs = call([&](const Tensors& inputs, const std::shared_ptr<TapeNode>& node) {
      dependencies_.add(inputs);
      if (node) nodes.push_back(node);
    });
    for (const std::shared_ptr<TapeNode>& node : nodes) {
      nodes_.emplace_back(node, signature_of(*node));
      if (node->activations.empty()) continue;
      node->activations = {};
      node->recomputation = shared_from_this();
    }
    dependencies_.end_call(inputs_, outputs);
    return outputs;
  }

  void restore() override {
    dependencies_.check();
    const Assigned<bool> flag(recomputing, true);
    const GradMode recording(true);
    const Autocast autocast(autocast_);
    const KernelPolicyScope policy(policy_);
    const SyncBatchNorm sync(ranks_, counts_in_statistics_);
    TapeNodes fresh;
    random_.during([&] {
      call([&](const Tensors& /*inputs*/, const std::shared_ptr<TapeNode>& node) {
        if (node) fresh.push_back(node);
      });
    });

    const auto is_same = [](const auto& first, const auto& second) {
      return first.second == signature_of(*second);
    };
    require(std::ranges::equal(nodes_, fresh, is_same),
            "checkpoint: the function ran other operations when it was called again; has a module "
            "changed its mode or its hooks?");
    for (size_t i = 0; i < fresh.size(); ++i) {
      const std::shared_ptr<TapeNode> node = nodes_[i].first.lock();
      if (node && node->recomputation) node->activations = std::move(fresh[i]->activations);
    }
  }

 private:
  Tensors call(const CallListener& listener) const {
    const Assigned<const CallListener*> listening(call_listener, &listener);
    return function_(inputs_);
  }

  CheckpointedFunction function_;
  Tensors inputs_;  // The caller's own handles, since an operation may ask whether two are one.
  Dependencies dependencies_;
  std::vector<std::pair<std::weak_ptr<TapeNode>, std::string>> nodes_;  // With their signatures.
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
  const Undeferred repeatable("a checkpoint runs eagerly, unless its own function is compiled");
  return std::make_shared<CheckpointedCall>(function, inputs, first->device())->run();
}

Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& input) {
  return checkpoint([function](const Tensors& inputs) { return Tensors{function(inputs[0])}; },
                    Tensors{input})[0];
}

bool is_recomputing() { return recomputing; }

}  // namespace stretto
