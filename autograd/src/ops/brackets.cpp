#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "ops/subscript.h"
#include "stretto/autograd/ops.h"
#include "tape/node.h"

namespace stretto {
namespace {

/// Its inputs are the tensor, the value, and the indices that are tensors.
struct IndexPut {
  static constexpr const char* name = "index_put";
  TensorIndices pattern;  // With undefined tensors.
  bool accumulate;

  Attributes attributes() const {
    return {{"indices", to_string(pattern)}, {"accumulate", accumulate}};
  }
  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  template <class InputAt>
  TensorIndices indices(const InputAt& input) const {
    TensorIndices all = pattern;
    for (size_t next = 2; TensorIndex & index : all) {
      if (std::holds_alternative<Tensor>(index.value())) index = input(next++);
    }
    return all;
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = clone(x[0]);
    Subscript(name, result, indices([&](size_t i) { return x[i]; })).write(x[1], accumulate);
    for (size_t i = 2; i < x.size(); ++i) context.keep_input(i);
    return {result};
  }

  Tensors decompose(const Tensors& x) const {
    // One value for a mask needs no count of what the mask picks.
    if (pattern.size() == 1 && x.size() == 3 && x[2].dtype() == DType::boolean && x[1].dim() == 0) {
      Tensor mask = x[2];
      while (mask.dim() < x[0].dim()) mask = unsqueeze(mask, -1);
      return {where(mask, accumulate ? x[0] + x[1] : x[1], x[0])};
    }
    const Tensor places = index(reshape(positions(x[0].numel(), x[0]), x[0].shape()),
                                indices([&](size_t i) { return x[i]; }));
    const Tensor values = flatten(expand(x[1], places.shape()));
    return {reshape(accumulate ? scatter_add(flatten(x[0]), 0, flatten(places), values)
                               : scatter(flatten(x[0]), 0, flatten(places), values),
                    x[0].shape())};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const TensorIndices all = indices([&](size_t i) { return context.input(i); });
    Gradients gradients(context.needs.size());
    if (context.needs[0]) gradients[0] = accumulate ? grads[0] : index_put(grads[0], all, 0);
    if (context.needs[1]) gradients[1] = index(grads[0], all);
    return gradients;
  }
};

/// Leading dimensions of size 1 may be more than the part has.
Tensor assigned_value(const Operand& value, const Tensor& x) {
  Tensor result = as_tensor(value, x);
  while (result.dim() > 0 && result.size(0) == 1) result = squeeze(result, 0);
  return result;
}

bool is_recorded_assignment(const Tensor& x, const Operand& value) {
  return is_grad_enabled() && is_floating(x.dtype()) &&
         (x.requires_grad() || (!value.number() && value.tensor().requires_grad()));
}

/// Whether `x` asked for a gradient, or is a view of a tensor that did.
bool shows_leaf(const Tensor& x) {
  for (Edge edge = edge_to(x); edge.target;) {
    if (edge.target->is_leaf()) return true;
    const TapeNode& node = as_node(*edge.target);
    const std::string_view name = node.operation().name();
    if (node.edges().empty()) return false;
    const Edge& input = node.edges()[0];
    const auto keeps_memory = [&] {
      const Tensor shown = placeholder({views::extent(input.spec.shape, input.strides)},
                                       input.spec.dtype, input.spec.device);
      return views::reshape(views::restride(shown, input.spec.shape, input.strides),
                            edge.spec.shape)
          .has_value();
    };
    if (name != "slice" && name != "permute" && name != "expand" &&
        (name != "reshape" || !keeps_memory()))
      return false;
    edge = Edge(input);
  }
  return false;
}

}  // namespace

Tensor index(const Tensor& x, const TensorIndices& indices) {
  return Subscript("index", x, indices).read();
}

Tensor index_put(const Tensor& x, const TensorIndices& indices, const Operand& value,
                 bool accumulate) {
  IndexPut put{indices, accumulate};
  Tensors inputs{x, assigned_value(value, x)};
  for (TensorIndex& index : put.pattern) {
    const auto* tensor = std::get_if<Tensor>(&index.value());
    if (tensor == nullptr) continue;
    inputs.push_back(*tensor);
    index = Tensor();
  }
  return apply_one(put, inputs);
}

void index_put_(const Tensor& x, const TensorIndices& indices, const Operand& value,
                bool accumulate) {
  require(!is_tracing(),
          "trace: a Program cannot assign to a part of a tensor; use index_put, which "
          "returns a new one");
  const Undeferred in_order(changes_in_place);
  check_current("index_put_", x);
  if (!value.number()) check_current("index_put_", value.tensor());
  const bool is_recorded = is_recorded_assignment(x, value);
  require(
      !is_recorded || !shows_leaf(x),
      "index_put_: a tensor of shape {} that asked for a gradient cannot be assigned to, nor can "
      "its views; clone it first, or make the change inside a NoGrad scope",
      x.shape());
  const Tensor result = is_recorded ? index_put(x, indices, value, accumulate) : Tensor();
  const NoGrad no_grad;
  check_writable("index_put_", x, {});
  if (!is_recorded)
    return Subscript("index_put_", x, indices).write(assigned_value(value, x), accumulate);
  const Edge before = edge_to(x);
  if (before.target && as_node(*before.target).has_watchers() &&
      as_node(*before.target).watchers(before.output).retains_grad)
    result.retain_grad();
  copy_(x, result);
  TapeLink::assign(x, result);
}

IndexedTensor Tensor::operator[](const TensorIndex& index) const { return {*this, {index}}; }
IndexedTensor Tensor::operator[](std::initializer_list<TensorIndex> indices) const {
  return {*this, indices};
}

IndexedTensor::IndexedTensor(const Tensor& whole, TensorIndices indices)
    : Tensor(index(whole, indices)), whole_(whole), indices_(std::move(indices)) {}

IndexedTensor& IndexedTensor::operator=(const Tensor& other) & {
  Tensor::operator=(other);
  whole_ = other;
  indices_.clear();
  outer_ = nullptr;
  return *this;
}

IndexedTensor IndexedTensor::part(TensorIndices indices) const {
  IndexedTensor inner(*this, std::move(indices));
  inner.outer_ = std::make_shared<IndexedTensor>(*this);
  return inner;
}

bool IndexedTensor::is_view() const {
  return storage() == whole_.storage() && (!outer_ || outer_->is_view());
}

void IndexedTensor::write(const Operand& value) const {
  const Undeferred in_order(changes_in_place);
  if (!outer_ || (outer_->is_view() && !is_recorded_assignment(whole_, value)))
    return index_put_(whole_, indices_, value);
  outer_->write(index_put(whole_, indices_, value));
}

void IndexedTensor::update(const char* op, Tensor (*function)(const Operand&, const Operand&),
                           const Operand& value) const {
  // From a copy, since a gradient may need the values that are about to be replaced.
  const Tensor result = as_part_of(op, [&] { return function(clone(), value); });
  require(is_floating(dtype()) || !is_floating(result.dtype()),
          "{}: a {} result does not fit a {} tensor", op, result.dtype(), dtype());
  write(result);
}

}  // namespace stretto
