#include "stretto/autograd/shaping.h"

#include <algorithm>

#include <utility>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/indexing.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

Layout layout_of(const Shape& shape, const Shape& strides) {
  const bool channels_vary_fastest = shape.size() == 4 && shape[1] > 1 && strides[1] == 1;
  return channels_vary_fastest ? Layout::channels_last : Layout::contiguous;
}

struct Reshape {
  static constexpr const char* name = "reshape";
  Shape shape;
  bool may_copy = true;

  Attributes attributes() { return {{"shape", shape}}; }

  Specs infer(const Tensors& x) const {
    require(shape.numel() == x[0].numel(), "reshape: shape {} cannot become {}", x[0].shape(),
            shape);
    return {spec_of(x[0], shape)};
  }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    std::optional<Tensor> view = views::reshape(x[0], shape);
    require(view || may_copy,
            "view: shape {} with strides {} cannot be seen as {}; reshape would copy it",
            x[0].shape(), x[0].strides(), shape);
    return {view ? std::move(*view) : views::restride(contiguous(x[0]), shape, strides_for(shape))};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    return {reshape(grads[0], context.input_spec(0).shape)};
  }

  static bool describe(const Tensors& x, Fusible& fusible) {
    fusible = {Fusible::Kind::reshape, 0, x[0].dtype()};
    return true;
  }
};

struct Permute {
  static constexpr const char* name = "permute";
  Shape order;

  Attributes attributes() { return {{"order", order}}; }

  Specs infer(const Tensors& x) const {
    Shape shape;
    for (const int64_t dim : order) shape.push_back(x[0].size(static_cast<int>(dim)));
    return {spec_of(x[0], shape)};
  }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    return {views::permute(x[0], order)};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& /*context*/) const {
    Shape inverse = order;
    for (int dim = 0; dim < order.size(); ++dim) inverse[static_cast<int>(order[dim])] = dim;
    return {permute(grads[0], inverse)};
  }
};

struct Expand {
  static constexpr const char* name = "expand";
  Shape shape;

  Attributes attributes() { return {{"shape", shape}}; }

  Specs infer(const Tensors& x) const {
    require(views::broadcast(name, x[0].shape(), shape) == shape,
            "expand: shape {} cannot grow to {}", x[0].shape(), shape);
    return {spec_of(x[0], shape)};
  }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    return {views::expand(x[0], shape)};
  }

  // The tape sums over what was broadcast.
  static Gradients gradient(const Tensors& grads, const GradientContext& /*context*/) {
    return grads;
  }

  static bool describe(const Tensors& x, Fusible& fusible) {
    fusible = {Fusible::Kind::expand, 0, x[0].dtype()};
    return true;
  }
};

struct Slice {
  static constexpr const char* name = "slice";
  int dim;
  int64_t start;
  int64_t length;
  int64_t step;

  Attributes attributes() {
    return {{"dim", dim}, {"start", start}, {"length", length}, {"step", step}};
  }

  Specs infer(const Tensors& x) const {
    Shape shape = x[0].shape();
    require(start >= 0 && length >= 0 && (length == 0 || start + (length - 1) * step < shape[dim]),
            "slice: {} elements from {} on are not within dimension {} of shape {}", length, start,
            dim, shape);
    shape[dim] = length;
    return {spec_of(x[0], shape)};
  }

  Tensor view(const Tensor& x) const { return views::narrow(x, dim, start, length, step); }
  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    return {view(x[0])};
  }
  Gradients gradient(const Tensors& grads, const GradientContext& context) const;

  /// The many slices of one tensor add to one gradient, and do not each make a whole one.
  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor total = context.gradient_so_far(0);
    if (!total.defined()) return gradient(grads, context);
    view(total) += grads[0];
    return Gradients(1);
  }
};

/// Zeros, with the input where the slice lies.
struct SliceScatter {
  static constexpr const char* name = "slice_scatter";
  Slice slice;
  Shape shape;
  Layout layout;

  Attributes attributes() {
    Attributes list = slice.attributes();
    list.emplace_back("shape", shape);
    return list;
  }

  Specs infer(const Tensors& x) const { return {spec_of(x[0], shape)}; }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    const Tensor whole = zeros(shape, options_of(x[0], layout));
    transfer(x[0], slice.view(whole));
    return {whole};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& /*context*/) const {
    return apply(slice, grads);
  }
};

Gradients Slice::gradient(const Tensors& grads, const GradientContext& context) const {
  const Shape& shape = context.input_spec(0).shape;
  return apply(SliceScatter{*this, shape, layout_of(shape, context.input_strides(0))}, grads);
}

struct Concatenate {
  static constexpr const char* name = "concatenate";
  int dim;

  Attributes attributes() const { return {{"dim", dim}}; }

  Specs infer(const Tensors& parts) const {
    TensorSpec result = spec_of(parts[0]);
    int64_t total = 0;
    for (const Tensor& part : parts) {
      check_same_device(name, parts[0], {part});
      if (part.dim() == parts[0].dim()) result.shape[dim] = part.size(dim);
      require(part.shape() == result.shape,
              "concatenate: shapes {} and {} differ outside dimension {}", parts[0].shape(),
              part.shape(), dim);
      total += part.size(dim);
      result.dtype = promote(result.dtype, part.dtype());
    }
    result.shape[dim] = total;
    return {result};
  }

  Tensors forward(const Tensors& parts, const ForwardContext& context) const {
    Layout layout = Layout::contiguous;
    for (const Tensor& part : parts)
      layout = std::max(layout, layout_of(part.shape(), part.strides()));
    const Tensor result = context.new_result(0, layout);
    kernels::CopyMany all;
    for (int64_t start = 0; const Tensor& part : parts) {
      all.copies.push_back({part, views::narrow(result, dim, start, part.size(dim))});
      start += part.size(dim);
    }
    launch(result.device(), all);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    Gradients gradients(context.needs.size());
    int64_t start = 0;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const int64_t length = context.input_spec(i).shape[dim];
      if (context.needs[i]) gradients[i] = slice(grads[0], dim, start, start + length);
      start += length;
    }
    return gradients;
  }
};

Shape resolve_unknown_size(const Tensor& x, const Shape& requested) {
  Shape shape = requested;
  const auto unknown = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.size()) shape[unknown] = 1;
  const bool is_valid = std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
  if (is_valid && unknown < shape.size() && shape.numel() > 0) {
    shape[unknown] = x.numel() / shape.numel();
  }
  require(is_valid && shape.numel() == x.numel(), "reshape: shape {} cannot become {}", x.shape(),
          requested);
  return shape;
}

Tensor pad_with_constant(const Tensor& x, int dim, int64_t before, int64_t after, double value) {
  const auto border = [&](int64_t size) {
    Shape shape = x.shape();
    shape[dim] = size;
    return expand(full({}, value, options_of(x)), shape);
  };
  return concatenate({border(before), x, border(after)}, dim);
}

Tensor pad_from_inside(const Tensor& x, int dim, int64_t before, int64_t after, PadMode mode) {
  const int64_t last = x.size(dim) - 1;
  require(last >= 0 && (mode == PadMode::replicate || std::max(before, after) <= last),
          "pad: dimension {} of shape {} is too short to pad by {} and {}", dim, x.shape(), before,
          after);
  const Tensor places = positions(before + last + 1 + after, x) - before;
  const Tensor edges = minimum(maximum(places, 0), last);
  return index_select(x, dim, mode == PadMode::reflect ? 2 * edges - places : edges);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  return apply_one(Reshape{resolve_unknown_size(x, shape)}, {x});
}

Tensor view(const Tensor& x, const Shape& shape) {
  const Shape resolved = as_part_of("view", [&] { return resolve_unknown_size(x, shape); });
  // A Program takes inputs of any strides.
  return apply_one(Reshape{resolved, is_tracing()}, {x});
}

Tensor unflatten(const Tensor& x, int dim, const Shape& sizes) {
  dim = wrap_dim("unflatten", dim, x.shape());
  const int64_t size = x.size(dim);
  int64_t known = 1;
  for (const int64_t part : sizes) known *= std::abs(part);
  const bool has_unknown = std::ranges::count(sizes, -1) == 1;
  require(has_unknown ? known > 0 && size % known == 0 : known == size,
          "unflatten: dimension {} of shape {} cannot become {}", dim, x.shape(), sizes);
  Shape shape = x.shape();
  shape.erase(dim);
  for (const int64_t part : sizes) shape.insert(dim++, part == -1 ? size / known : part);
  return as_part_of("unflatten", [&] { return reshape(x, shape); });
}

Tensor flatten(const Tensor& x, int first, int last) {
  if (x.dim() == 0) return reshape(x, {1});
  first = wrap_dim("flatten", first, x.shape());
  last = wrap_dim("flatten", last, x.shape());
  require(first <= last, "flatten: dimension {} comes after dimension {}", first, last);
  Shape shape = x.shape();
  for (; last > first; --last) {
    shape[first] *= shape[last];
    shape.erase(last);
  }
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x) {
  Shape shape;
  for (const int64_t size : x.shape()) {
    if (size != 1) shape.push_back(size);
  }
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int dim) {
  dim = wrap_dim("squeeze", dim, x.shape());
  Shape shape = x.shape();
  if (shape[dim] == 1) shape.erase(dim);
  return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, int dim) {
  require(dim >= -x.dim() - 1 && dim <= x.dim(), "unsqueeze: shape {} has no place {}", x.shape(),
          dim);
  Shape shape = x.shape();
  shape.insert(dim < 0 ? dim + x.dim() + 1 : dim, 1);
  return reshape(x, shape);
}

Tensor permute(const Tensor& x, const Shape& order) {
  Shape forward;
  for (const int64_t dim : order) forward.push_back(wrap_dim("permute", dim, x.shape()));
  for (int dim = 0; dim < x.dim(); ++dim) {
    require(order.size() == x.dim() && std::ranges::find(forward, dim) != forward.end(),
            "permute: {} is not an order of the dimensions of shape {}", order, x.shape());
  }
  return apply_one(Permute{forward}, {x});
}

Tensor transpose(const Tensor& x, int a, int b) {
  Shape order;
  for (int dim = 0; dim < x.dim(); ++dim) order.push_back(dim);
  std::swap(order[wrap_dim("transpose", a, x.shape())], order[wrap_dim("transpose", b, x.shape())]);
  return permute(x, order);
}

Tensor movedim(const Tensor& x, int source, int destination) {
  source = wrap_dim("movedim", source, x.shape());
  Shape order;
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (dim != source) order.push_back(dim);
  }
  order.insert(wrap_dim("movedim", destination, x.shape()), source);
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  Shape resolved = shape;
  for (int dim = shape.size() - 1, own = x.dim() - 1; dim >= 0 && own >= 0; --dim, --own) {
    if (shape[dim] == -1) resolved[dim] = x.size(own);
  }
  return apply_one(Expand{resolved}, {x});
}

Tensor slice(const Tensor& x, int dim, int64_t start, int64_t stop, int64_t step) {
  dim = wrap_dim("slice", dim, x.shape());
  require(step > 0, "slice: the step must be positive, not {}", step);
  const auto inside = [size = x.size(dim)](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size);
  };
  start = inside(start);
  const int64_t length = inside(stop) > start ? (inside(stop) - start - 1) / step + 1 : 0;
  return apply_one(Slice{dim, start, length, step}, {x});
}

Tensor narrow(const Tensor& x, int dim, int64_t start, int64_t length) {
  const int64_t size = x.shape()[wrap_dim("narrow", dim, x.shape())];
  const int64_t first = start < 0 ? start + size : start;
  require(first >= 0 && length >= 0 && length <= size - first,
          "narrow: {} elements from {} on are not within dimension {} of shape {}", length, start,
          dim, x.shape());
  return slice(x, dim, first, first + length);
}

Tensor select(const Tensor& x, int dim, int64_t index) {
  const int64_t size = x.shape()[wrap_dim("select", dim, x.shape())];
  require(index >= -size && index < size, "select: index {} is outside dimension {} of shape {}",
          index, dim, x.shape());
  if (index < 0) index += size;
  return squeeze(slice(x, dim, index, index + 1), dim);
}

Tensor concatenate(const std::vector<Tensor>& parts, int dim) {
  require(!parts.empty(), "concatenate: there are no tensors");
  return apply_one(Concatenate{wrap_dim("concatenate", dim, parts[0].shape())}, parts);
}

Tensor stack(const std::vector<Tensor>& parts, int dim) {
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    require(part.shape() == parts[0].shape(), "stack: shapes {} and {} differ", parts[0].shape(),
            part.shape());
    layers.push_back(unsqueeze(part, dim));
  }
  return concatenate(layers, dim);
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, const PadOptions& options) {
  require(amounts.size() % 2 == 0 && std::ssize(amounts) / 2 <= x.dim(),
          "pad: needs two amounts for each padded dimension of shape {}, not {}", x.shape(),
          amounts.size());
  Tensor result = x;
  for (size_t pair = 0; pair < amounts.size(); pair += 2) {
    const int dim = x.dim() - 1 - static_cast<int>(pair / 2);
    const int64_t size = x.size(dim) + amounts[pair] + amounts[pair + 1];
    require(size >= 0, "pad: cannot crop dimension {} of shape {} to {}", dim, x.shape(), size);
    const int64_t before = std::max<int64_t>(amounts[pair], 0);
    const int64_t after = std::max<int64_t>(amounts[pair + 1], 0);
    result = options.mode == PadMode::constant
                 ? pad_with_constant(result, dim, before, after, options.value)
                 : pad_from_inside(result, dim, before, after, options.mode);
    const int64_t cropped = before - amounts[pair];
    if (result.size(dim) != size) result = slice(result, dim, cropped, cropped + size);
  }
  return result;
}

}  // namespace stretto
