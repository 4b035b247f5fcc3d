#pragma once

#include <any>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "stretto/autograd/tape.h"

namespace stretto {
struct Fusible;
class GradientTotals;
class TapeNode;
}  // namespace stretto

#pragma GCC visibility push(default)

namespace stretto {

/// All that is known of a tensor before it is computed.
struct TensorSpec {
  Shape shape{};
  DType dtype{};
  Device device{};

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

inline TensorSpec spec_of(const Tensor& x) { return {x.shape(), x.dtype(), x.device()}; }
/// The type and device of `x`, with another shape.
inline TensorSpec spec_of(const Tensor& x, const Shape& shape) {
  return {shape, x.dtype(), x.device()};
}

/// A field of an operation, for a Program to print and compare. A Program also adjusts those of
/// the first three types, where they depend on the batch size.
struct Attribute {
  Attribute(const char* name, int64_t& field) : name(name), value(&field) {}
  Attribute(const char* name, double& field) : name(name), value(&field) {}
  Attribute(const char* name, Shape& field) : name(name), value(&field) {}
  Attribute(const char* name, std::string text) : name(name), value(std::move(text)) {}
  /// Any other number, and a constant one, becomes text.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Attribute(const char* name, const Number& number) : name(name) {
    using Wide = std::conditional_t<std::is_floating_point_v<Number>, double, int64_t>;
    auto wide = static_cast<Wide>(number);
    value = std::is_same_v<Number, bool> ? (wide != 0 ? "true" : "false")
                                         : Attribute(name, wide).text();
  }

  /// Of the value, exactly.
  std::string text() const;

  const char* name;
  std::variant<int64_t*, double*, Shape*, std::string> value;
};

/// What Autocast does to an operation's floating-point inputs.
enum class AutocastRule : uint8_t {
  none,
  narrow,  ///< Converts them to its 16-bit type.
  widen,   ///< Converts those of 16 bits to float32.
};

/// What an operation's `forward` is told, and where it leaves what its gradient will need. Nothing
/// is kept unless the call is recorded.
class ForwardContext {
 public:
  ForwardContext(const Tensors& inputs, const std::vector<TensorSpec>& results, TapeNode* node)
      : inputs_(inputs), results_(results), node_(node) {}

  /// As `infer` gave it.
  const TensorSpec& result(size_t index = 0) const { return results_[index]; }
  /// An uninitialized tensor for that result.
  Tensor new_result(size_t index = 0, Layout layout = Layout::contiguous) const;
  bool needs_grad(size_t input) const;

  void keep_input(size_t index) const { keep_input(index, inputs_[index]); }
  /// Keeps a tensor of the same shape, type and values instead, such as a copy in a better layout.
  /// With an undefined one, it keeps nothing.
  void keep_input(size_t index, const Tensor& equal) const;
  void keep_output(size_t index, const Tensor& output) const;
  /// Anything else, for `fused_gradient`. No derivative passes through it.
  void keep_state(std::any state) const;
  /// For an operation with one output, whose `fused_gradient` can add `second_term` as it goes.
  void accept_second_term() const;

 private:
  const Tensors& inputs_;
  const std::vector<TensorSpec>& results_;
  TapeNode* node_;
};

/// What an operation's gradient is told.
class GradientContext : public BackwardContext {
 public:
  GradientContext(BackwardContext context, TapeNode& node, Tensors& grads, GradientTotals& totals)
      : BackwardContext(std::move(context)), node_(node), grads_(grads), totals_(totals) {}

  // What `forward` kept, or else an undefined tensor. When a derivative of this gradient is wanted,
  // they come linked to the tape.
  Tensor input(size_t index) const;
  Tensor output(size_t index = 0) const;

  // These need nothing to be kept.
  const TensorSpec& input_spec(size_t index) const;
  const Shape& input_strides(size_t index) const;

  /// For `fused_gradient`: the memory in which an optimizer keeps the gradient of that input, or of
  /// the parameter that autocast made it from. Undefined unless the gradient may go straight there,
  /// contiguous and in the input's type or float32. Whoever gets it must fill it, and return no
  /// gradient for that input.
  Tensor take_gradient_place(size_t input) const;
  /// For `fused_gradient`: the gradient that other uses of that input have given it, if any. To add
  /// to it in place, and return no gradient for that input, spares a tensor of its size.
  Tensor gradient_so_far(size_t input) const;
  /// Moves the tensors out of `grads`, so that their memory can be used again.
  Tensors take_grads() const;

  template <class State>
  State& state() const {
    return std::any_cast<State&>(any_state());
  }

 private:
  std::any& any_state() const;

  TapeNode& node_;
  Tensors& grads_;
  GradientTotals& totals_;
};

/// An operation as a value: a copy of a struct, which describes it once for the tape, for tracing
/// and for autocast. Inputs that are optional may be undefined.
///
///     struct Cube {
///       static constexpr const char* name = "cube";
///       std::vector<TensorSpec> infer(const Tensors& x) const { return {spec_of(x[0])}; }
///       Tensors forward(const Tensors& x, const ForwardContext& context) const {
///         context.keep_input(0);
///         return {x[0] * x[0] * x[0]};
///       }
///       Gradients gradient(const Tensors& grads, const GradientContext& context) const {
///         return {grads[0] * 3 * square(context.input(0))};
///       }
///     };
///     Tensor cube(const Tensor& x) { return apply(Cube(), {x})[0]; }
///
/// The struct needs `name`, as a constant or a function, `infer` and `forward`. If it has fields,
/// it needs `std::vector<Attribute> attributes()`, for those that its name and its results' types
/// do not show. It may have any of the other members below, and `autocast` may be a constant
/// AutocastRule.
class Operation {
 public:
  template <class Op>
    requires requires(const Op& op, const Tensors& inputs) { op.infer(inputs); } &&
             (!std::same_as<Op, Operation>)
  Operation(Op op) : held_(std::make_shared<Holder<Op>>(std::move(op))) {}

  /// The same as `apply`.
  Tensors operator()(Tensors inputs) const;

  std::string_view name() const { return held_->name(); }
  /// Calls `change` with the `attributes()` of a copy, and returns the copy.
  Operation with_attributes(const std::function<void(const std::vector<Attribute>&)>& change) const;

  /// Converts the inputs. It is called only under Autocast.
  void autocast(Tensors& inputs) const { held_->autocast(inputs); }
  /// Checks the inputs, without reading their values, and says what the outputs will be.
  std::vector<TensorSpec> infer(const Tensors& inputs) const { return held_->infer(inputs); }
  /// Launches kernels on inputs of any strides. Recording and autocast are off meanwhile.
  Tensors forward(const Tensors& inputs, const ForwardContext& context) const {
    return held_->forward(inputs, context);
  }

  // An operation that lacks one of the next three gives nothing for it. `grads` has one for each
  // output, which is undefined if nothing used that output.

  /// Written in operations, so that it has derivatives of its own.
  std::optional<Gradients> gradient(const Tensors& grads, const GradientContext& context) const {
    return held_->gradient(grads, context);
  }
  /// The same by kernels, and preferred when no further derivative is wanted.
  std::optional<Gradients> fused_gradient(const Tensors& grads,
                                          const GradientContext& context) const {
    return held_->fused_gradient(grads, context);
  }
  /// The outputs by simpler operations. Without `gradient`, all the inputs are kept, and this is
  /// differentiated in its place.
  std::optional<Tensors> decompose(const Tensors& inputs) const { return held_->decompose(inputs); }

  bool differentiates_decomposition() const { return held_->differentiates_decomposition(); }
  /// For the library's elementwise operations: fills in what `compile` needs, and returns true.
  bool describe(const Tensors& inputs, Fusible& fusible) const {
    return held_->describe(inputs, fusible);
  }

 private:
  struct Held {
    virtual ~Held() = default;
    virtual std::shared_ptr<Held> copy() const = 0;
    virtual std::string_view name() const = 0;
    virtual std::vector<Attribute> attributes() = 0;
    virtual void autocast(Tensors&) const = 0;
    virtual std::vector<TensorSpec> infer(const Tensors&) const = 0;
    virtual Tensors forward(const Tensors&, const ForwardContext&) const = 0;
    virtual std::optional<Gradients> gradient(const Tensors&, const GradientContext&) const = 0;
    virtual std::optional<Gradients> fused_gradient(const Tensors&,
                                                    const GradientContext&) const = 0;
    virtual std::optional<Tensors> decompose(const Tensors&) const = 0;
    virtual bool differentiates_decomposition() const = 0;
    virtual bool describe(const Tensors&, Fusible&) const = 0;
  };

  template <class Op>
  struct Holder;

  explicit Operation(std::shared_ptr<const Held> held) : held_(std::move(held)) {}

  std::shared_ptr<const Held> held_;
};

/// Applies `rule` to each of the tensors, if Autocast is on.
void autocast_inputs(AutocastRule rule, Tensors& inputs);

/// Runs an operation, and records it if an input requires a gradient. While a function is traced,
/// it adds the operation to the Program instead.
///
/// It is a template so that argument-dependent lookup does not prefer std::apply.
template <std::convertible_to<Operation> Op>
Tensors apply(Op op, Tensors inputs) {
  return Operation(std::move(op))(std::move(inputs));
}

// Optional members are looked for by name alone, so that one with a wrong signature is an error.
template <class Op>
struct Operation::Holder final : Held {
  static_assert(
      std::is_empty_v<Op> || requires { &Op::attributes; },
      "An operation with fields needs attributes(), or a trace could not tell two of its calls "
      "apart");

  explicit Holder(Op op) : op(std::move(op)) {}

  std::shared_ptr<Held> copy() const override { return std::make_shared<Holder>(op); }

  std::string_view name() const override {
    if constexpr (requires { op.name(); }) {
      return op.name();
    } else {
      return op.name;
    }
  }

  std::vector<Attribute> attributes() override {
    if constexpr (requires { &Op::attributes; }) return op.attributes();
    return {};
  }

  void autocast(Tensors& inputs) const override {
    if constexpr (requires { AutocastRule(op.autocast); }) {
      autocast_inputs(op.autocast, inputs);
    } else if constexpr (requires { &Op::autocast; }) {
      op.autocast(inputs);
    }
  }

  std::vector<TensorSpec> infer(const Tensors& inputs) const override { return op.infer(inputs); }

  Tensors forward(const Tensors& inputs, const ForwardContext& context) const override {
    return op.forward(inputs, context);
  }

  std::optional<Gradients> gradient(const Tensors& grads,
                                    const GradientContext& context) const override {
    if constexpr (requires { &Op::gradient; }) return op.gradient(grads, context);
    return std::nullopt;
  }

  std::optional<Gradients> fused_gradient(const Tensors& grads,
                                          const GradientContext& context) const override {
    if constexpr (requires { &Op::fused_gradient; }) return op.fused_gradient(grads, context);
    return std::nullopt;
  }

  std::optional<Tensors> decompose(const Tensors& inputs) const override {
    if constexpr (requires { &Op::decompose; }) return op.decompose(inputs);
    return std::nullopt;
  }

  bool differentiates_decomposition() const override {
    return requires { &Op::decompose; } && !requires { &Op::gradient; };
  }

  bool describe(const Tensors& inputs, Fusible& fusible) const override {
    if constexpr (requires { op.describe(inputs, fusible); }) return op.describe(inputs, fusible);
    return false;
  }

  Op op;
};

}  // namespace stretto

#pragma GCC visibility pop
