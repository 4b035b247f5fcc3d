#pragma once

#include <any>
#include <functional>
#include <memory>
#include <vector>

#include "core/tape_link.h"
#include "stretto/autograd/operation.h"
#include "tape/hooks.h"

namespace stretto {

/// The way back to one input of an operation.
struct Edge {
  std::shared_ptr<TapeVertex> target{};  ///< Null if the input wants no gradient.
  int output = 0;                        ///< Which of the target's outputs the input is.
  TensorSpec spec{};
  Shape strides{};
};

Edge edge_to(const Tensor& input);

/// The sums that a backward pass is forming.
class GradientTotals {
 public:
  virtual ~GradientTotals() = default;
  /// What has come along `edge` and its like, in memory that may be changed; or an undefined
  /// tensor.
  virtual Tensor so_far(const Edge& edge) = 0;
};

/// What a forward pass kept for the gradient.
struct Activations {
  std::vector<SavedTensor> tensors{};  ///< The inputs and then the outputs; empty if none is kept.
  std::any state{};

  bool empty() const { return tensors.empty() && !state.has_value(); }
};

/// Gives nodes back the activations that were taken from them.
class Recomputation {
 public:
  virtual ~Recomputation() = default;
  virtual void restore() = 0;
};

/// One recorded call of an operation.
class TapeNode : public TapeVertex, public std::enable_shared_from_this<TapeNode> {
 public:
  /// Who wants to know the gradient of one output.
  struct Watchers {
    GradientHooks hooks{};
    bool retains_grad = false;
    Tensor retained{};
  };

  TapeNode(Operation operation, const Tensors& inputs, size_t outputs);
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;
  ~TapeNode() override;

  bool is_leaf() const override { return false; }
  Tensor grad(int output) const override;
  void clear_grad(int output) override;

  const Operation& operation() const { return operation_; }
  /// From 1 on, and higher than that of every node that it depends on.
  uint64_t sequence() const { return sequence_; }
  const std::vector<Edge>& edges() const { return edges_; }
  size_t output_count() const { return output_count_; }

  bool has_watchers() const { return !watchers_.empty(); }
  Watchers& watchers(int output);

  /// `place` counts the inputs, and then the outputs.
  void keep(size_t place, const Tensor& tensor);
  /// While recording is on, it comes linked to the tape as the original was.
  Tensor kept(size_t place);

  /// A gradient for each input that needs one, in that input's shape. That of a leaf may still
  /// have another type.
  Gradients differentiate(Tensors grads, BackwardContext wanted, GradientTotals& totals);

  Activations activations;
  bool accepts_second_term = false;
  /// Set while the activations come from there, and a backward pass may still need them.
  std::shared_ptr<Recomputation> recomputation;

 private:
  Gradients call_gradient(const Tensors& grads, const GradientContext& context);

  Operation operation_;
  uint64_t sequence_;
  const void* module_;
  std::vector<Edge> edges_;
  size_t output_count_;
  std::vector<Watchers> watchers_;
  bool is_released_ = false;
};

inline TapeNode& as_node(TapeVertex& vertex) { return static_cast<TapeNode&>(vertex); }

/// The node is null if the call is not recorded.
using CallListener = std::function<void(const Tensors& inputs, const std::shared_ptr<TapeNode>&)>;

/// If not null, it is told of each operation that the calling thread is about to run.
inline thread_local const CallListener* call_listener = nullptr;

}  // namespace stretto
