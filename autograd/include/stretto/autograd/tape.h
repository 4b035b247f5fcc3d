#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Whether operations on the calling thread are recorded.
bool is_grad_enabled();

/// Turns recording on or off for the calling thread, until the end of the scope.
class GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool previous_;
};

class NoGrad : public GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

/// Whether the calling thread is within `trace`, where tensors have no values. A model that reads
/// them to save work takes another way then.
bool is_tracing();

struct GradOptions {
  Tensor gradient{};  ///< Of the output itself; needed unless it has one element.
  /// Keep saved activations for another backward pass. By default they are kept with
  /// `create_graph`.
  std::optional<bool> retain_graph{};
  bool create_graph = false;  ///< Record this pass, so that its results have gradients too.
  /// Give an undefined tensor, and no error, for an input that the output does not depend on.
  bool allow_unused = false;
};

/// The gradient of `output` with respect to each of `inputs`, which may be leaves or computed
/// tensors. It changes no tensor's `grad()`.
///
///     const Tensor slope = grad(sum(y), {x}, {.create_graph = true})[0];
///     const Tensor curvature = grad(sum(slope), {x})[0];
Tensors grad(const Tensor& output, const Tensors& inputs, const GradOptions& options = {});

/// A tensor that a gradient will need. Reading it is an error if it has since been changed in
/// place.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(const Tensor& tensor);

  /// Undefined if an undefined tensor was saved.
  const Tensor& get() const;

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
};

struct BackwardContext {
  std::vector<bool> needs{};  ///< For each input, whether its gradient is wanted.
  bool retain_graph = false;  ///< If not, this is the last call, and what was saved may be dropped.
  /// Only for an Operation that has accepted it: if defined, it is still to be added to the
  /// gradient.
  Tensor second_term{};
};

/// One for each input; undefined means zero. The tape converts each to its input's type, and sums
/// it over the dimensions in which the input was broadcast.
using Gradients = std::vector<Tensor>;
using BackwardFunction =
    std::function<Gradients(const Tensor& grad_output, const BackwardContext&)>;

/// Defines a differentiable function: returns `output`, linked to `inputs` through `backward`,
/// which runs without recording. It has no second derivative and cannot be traced; an Operation
/// gives both.
///
///     Tensor cube(const Tensor& x) {
///       const Tensor value = x.detach();
///       return record("cube", {x}, value * value * value,
///                     [saved = SavedTensor(x)](const Tensor& grad, const BackwardContext&) {
///                       return Gradients{grad * 3 * square(saved.get())};
///                     });
///     }
Tensor record(std::string_view name, const std::vector<Tensor>& inputs, const Tensor& output,
              BackwardFunction backward);

/// Replaces the gradient of a tensor that no recorded operation made with a copy of `gradient`.
void set_grad(const Tensor& leaf, const Tensor& gradient);

}  // namespace stretto

#pragma GCC visibility pop
