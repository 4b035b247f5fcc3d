#include "ops/subscript.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/indexing.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Checks int64 indices, and counts the negative ones from the end.
struct WrapIndices {
  static constexpr const char* name = "wrap_indices";
  std::string op;
  int64_t size;

  Attributes attributes() { return {{"size", size}}; }
  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    const Tensor& index = x[0];
    if (index.numel() == 0) return x;
    if (index.device().is_cpu()) {
      const auto lowest = min(index).item<int64_t>();
      const auto highest = max(index).item<int64_t>();
      require(lowest >= -size && highest < size, "{}: index {} is outside a dimension of size {}",
              op, highest < size ? lowest : highest, size);
      return {lowest >= 0 ? index : index % size};
    }
    // A GPU's kernel reports a bad index without the host's waiting.
    const Tensor wrapped = where((index < 0) & (index >= -size), index + size, index);
    gather(expand(zeros({1}, {DType::boolean, index.device()}), {size}), 0, flatten(wrapped));
    return {wrapped};
  }
};

int dimensions_used_by(const TensorIndex& index) {
  const TensorIndex::Value& value = index.value();
  if (const auto* tensor = std::get_if<Tensor>(&value))
    return tensor->dtype() == DType::boolean ? tensor->dim() : 1;
  return std::holds_alternative<int64_t>(value) || std::holds_alternative<indexing::Slice>(value)
             ? 1
             : 0;
}

}  // namespace

Subscript::Subscript(std::string_view op, const Tensor& x, const TensorIndices& indices)
    : op_(op), view_(x) {
  int unused = x.dim();
  int ellipses = 0;
  for (const TensorIndex& index : indices) {
    unused -= dimensions_used_by(index);
    ellipses += std::holds_alternative<indexing::Ellipsis>(index.value()) ? 1 : 0;
  }
  if (unused < 0)
    fail("{}: [{}] has too many indices for shape {}", op, to_string(indices), x.shape());
  if (ellipses > 1) fail("{}: [{}] has more than one ellipsis", op, to_string(indices));

  for (int dim = 0; const TensorIndex& index : indices) {
    const TensorIndex::Value& value = index.value();
    if (const auto* number = std::get_if<int64_t>(&value)) {
      if (*number < -view_.size(dim) || *number >= view_.size(dim))
        fail("{}: {} in [{}] is outside shape {}", op, *number, to_string(indices), x.shape());
      view_ = select(view_, dim, *number);
    } else if (const auto* range = std::get_if<indexing::Slice>(&value)) {
      require(range->step > 0, "{}: the step of a slice must be positive, not {}", op, range->step);
      if (range->start != 0 || range->stop != INT64_MAX || range->step != 1)
        view_ = slice(view_, dim, range->start, range->stop, range->step);
      ++dim;
    } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
      add_picker(dim, to(*tensor, x.device()));
      dim += pickers_.back().span();
    } else if (std::holds_alternative<indexing::Ellipsis>(value)) {
      dim += unused;
    } else {
      view_ = unsqueeze(view_, dim++);
    }
  }
}

void Subscript::add_picker(int dim, const Tensor& tensor) {
  require(tensor.dtype() != DType::uint8,
          "{}: uint8 could be indices or, as in PyTorch, a mask; convert it with to()", op_);
  if (tensor.dtype() != DType::boolean) return pickers_.push_back({dim, as_indices(op_, tensor)});
  if (tensor.dim() == 0) {
    view_ = unsqueeze(view_, dim);
    return add_picker(dim, flatten(tensor));
  }
  for (int i = 0; i < tensor.dim(); ++i) {
    require(tensor.size(i) == view_.size(dim + i),
            "{}: a mask of shape {} does not fit shape {} from dimension {} on", op_,
            tensor.shape(), view_.shape(), dim);
  }
  pickers_.push_back({dim, tensor});
}

Subscript::Picks Subscript::picks() const {
  Picks picks;
  Shape order;  // At first, the dimensions that are not picked from.
  Shape picked;
  int64_t total = 1;
  std::vector<int> places;
  int dim = 0;
  for (const Picker& picker : pickers_) {
    while (dim < picker.dim) order.push_back(dim++);
    if (picker.tensor.dim() > 0) places.push_back(order.size());
    int64_t size = 1;
    for (; dim < picker.dim + picker.span(); ++dim) {
      picked.push_back(dim);
      size *= view_.size(dim);
    }
    const Tensor own = picker.is_mask()
                           ? flatten(nonzero(flatten(picker.tensor)))
                           : apply_one(WrapIndices{std::string(op_), size}, {picker.tensor});
    if (picks.index.defined()) views::broadcast(op_, picks.index.shape(), own.shape());
    picks.index = picks.index.defined() ? picks.index * size + own : own;
    total *= size;
  }
  while (dim < view_.dim()) order.push_back(dim++);

  // The indices' dimensions stay in their place, or come first if others lie between them.
  if (!places.empty() && places.front() == places.back()) picks.place = places.front();
  for (const int64_t kept : order) picks.merged.push_back(view_.size(static_cast<int>(kept)));
  picks.result = picks.merged;
  picks.merged.insert(picks.place, total);
  for (int i = 0; i < picks.index.dim(); ++i)
    picks.result.insert(picks.place + i, picks.index.size(i));
  for (int i = 0; i < picked.size(); ++i) order.insert(picks.place + i, picked[i]);
  picks.gathered = permute(view_, order);
  picks.index = flatten(picks.index);
  return picks;
}

Tensor Subscript::read() const {
  if (pickers_.empty()) return reshape(view_, view_.shape());
  const auto [gathered, merged, place, index, result] = picks();
  return reshape(index_select(reshape(gathered, merged), place, index), result);
}

Tensor Subscript::fitted(const Tensor& value, const Shape& shape) const {
  require(views::broadcast(op_, value.shape(), shape) == shape,
          "{}: a value of shape {} does not fit a part of shape {}", op_, value.shape(), shape);
  return expand(value, shape);
}

void Subscript::write(const Tensor& value, bool accumulate) const {
  if (pickers_.empty())
    return accumulate ? view_ += fitted(value, view_.shape())
                      : copy_(view_, fitted(value, view_.shape()));

  // One value for a mask needs no count, and so no wait for the device.
  if (pickers_.size() == 1 && pickers_[0].is_mask() && value.dim() == 0) {
    Tensor mask = pickers_[0].tensor;
    while (pickers_[0].dim + mask.dim() < view_.dim()) mask = unsqueeze(mask, -1);
    return copy_(view_, where(mask, accumulate ? view_ + value : value, view_));
  }

  const auto [gathered, merged, place, index, result] = picks();
  Shape lines = merged;
  lines[place] = index.numel();
  const Tensor source =
      reshape(fitted(value.storage() == view_.storage() ? clone(value) : value, result), lines);
  Tensor spread = index.storage() == view_.storage() ? clone(index) : index;
  while (place + spread.dim() < lines.size()) spread = unsqueeze(spread, -1);
  spread = expand(spread, lines);
  const Tensor target = reshape(gathered, merged);
  accumulate ? launch(target.device(), kernels::ScatterAdd{place, source, spread, target})
             : launch(target.device(), kernels::Scatter{place, source, spread, target});
  if (target.storage() != gathered.storage()) copy_(gathered, reshape(target, gathered.shape()));
}

std::string to_string(const TensorIndices& indices) {
  std::vector<std::string> texts;
  for (const TensorIndex& index : indices) {
    const TensorIndex::Value& value = index.value();
    if (const auto* number = std::get_if<int64_t>(&value)) {
      texts.push_back(std::to_string(*number));
    } else if (const auto* range = std::get_if<indexing::Slice>(&value)) {
      texts.push_back(fmt::format("{}:{}{}", range->start != 0 ? std::to_string(range->start) : "",
                                  range->stop != INT64_MAX ? std::to_string(range->stop) : "",
                                  range->step != 1 ? fmt::format(":{}", range->step) : ""));
    } else {
      texts.emplace_back(std::holds_alternative<Tensor>(value)               ? "tensor"
                         : std::holds_alternative<indexing::Ellipsis>(value) ? "..."
                                                                             : "None");
    }
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace stretto
