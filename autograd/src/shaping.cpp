#include "stretto/autograd/shaping.h"

#include <algorithm>
#include <numeric>

#include "checks.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/indexing.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

Layout layout_of(const Tensor& x) {
  const bool channels_vary_fastest = x.dim() == 4 && x.size(1) > 1 && x.stride(1) == 1;
  return channels_vary_fastest ? Layout::channels_last : Layout::contiguous;
}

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
    return views::expand(full({}, value, options_of(x)), shape);
  };
  return concatenate({border(before), x, border(after)}, dim);
}

Tensor pad_from_inside(const Tensor& x, int dim, int64_t before, int64_t after, PadMode mode) {
  const int64_t last = x.size(dim) - 1;
  require(last >= 0 && (mode == PadMode::replicate || std::max(before, after) <= last),
          "pad: dimension {} of shape {} is too short to pad by {} and {}", dim, x.shape(), before,
          after);
  std::vector<int64_t> index(before + last + 1 + after);
  std::iota(index.begin(), index.end(), -before);
  for (int64_t& i : index) {
    const int64_t edge = std::clamp<int64_t>(i, 0, last);
    i = mode == PadMode::reflect ? 2 * edge - i : edge;
  }
  return index_select(x, dim, to(tensor(index), x.device()));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape resolved = resolve_unknown_size(x, shape);
  const std::optional<Tensor> view = views::reshape(x, resolved);
  if (!view) return reshape(contiguous(x), resolved);
  return record_view("reshape", x, *view,
                     [original = x.shape()](const Tensor& grad, const BackwardContext&) {
                       return Gradients{reshape(grad, original)};
                     });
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
  Shape inverse;
  for (int dim = 0; dim < x.dim(); ++dim) {
    inverse.push_back(std::ranges::find(forward, dim) - forward.begin());
    require(order.size() == x.dim() && inverse[dim] < x.dim(),
            "permute: {} is not an order of the dimensions of shape {}", order, x.shape());
  }
  return record_view("permute", x, views::permute(x, forward),
                     [inverse](const Tensor& grad, const BackwardContext&) {
                       return Gradients{views::permute(grad, inverse)};
                     });
}

Tensor transpose(const Tensor& x, int a, int b) {
  Shape order;
  for (int dim = 0; dim < x.dim(); ++dim) order.push_back(dim);
  std::swap(order[wrap_dim("transpose", a, x.shape())], order[wrap_dim("transpose", b, x.shape())]);
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  Shape resolved = shape;
  for (int dim = shape.size() - 1, own = x.dim() - 1; dim >= 0 && own >= 0; --dim, --own) {
    if (shape[dim] == -1) resolved[dim] = x.size(own);
  }
  require(views::broadcast("expand", x.shape(), resolved) == resolved,
          "expand: shape {} cannot grow to {}", x.shape(), shape);
  return record_view("expand", x, views::expand(x, resolved),
                     [](const Tensor& grad, const BackwardContext&) { return Gradients{grad}; });
}

Tensor slice(const Tensor& x, int dim, int64_t start, int64_t stop, int64_t step) {
  dim = wrap_dim("slice", dim, x.shape());
  require(step > 0, "slice: the step must be positive, not {}", step);
  const auto inside = [size = x.size(dim)](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size);
  };
  start = inside(start);
  const int64_t length = inside(stop) > start ? (inside(stop) - start - 1) / step + 1 : 0;
  return record_view(
      "slice", x, views::narrow(x, dim, start, length, step),
      [=, shape = x.shape(), layout = layout_of(x)](const Tensor& grad, const BackwardContext&) {
        const Tensor whole = zeros(shape, options_of(grad, layout));
        transfer(grad, views::narrow(whole, dim, start, length, step));
        return Gradients{whole};
      });
}

Tensor select(const Tensor& x, int dim, int64_t index) {
  const int64_t size = x.shape()[wrap_dim("select", dim, x.shape())];
  require(index >= -size && index < size, "select: index {} is outside dimension {} of shape {}",
          index, dim, x.shape());
  if (index < 0) index += size;
  return squeeze(slice(x, dim, index, index + 1), dim);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int dim) {
  require(size > 0, "split: the size must be positive, not {}", size);
  const int64_t total = x.shape()[wrap_dim("split", dim, x.shape())];
  std::vector<Tensor> pieces;
  for (int64_t start = 0; start < total; start += size) {
    pieces.push_back(slice(x, dim, start, start + size));
  }
  return pieces;
}

Tensor concatenate(const std::vector<Tensor>& parts, int dim) {
  require(!parts.empty(), "concatenate: there are no tensors");
  const Tensor& first = parts.front();
  dim = wrap_dim("concatenate", dim, first.shape());
  TensorOptions options = options_of(first);
  std::vector<int64_t> starts{0};
  Shape shape = first.shape();
  for (const Tensor& part : parts) {
    check_same_device("concatenate", first, {part});
    if (part.dim() == first.dim()) shape[dim] = part.size(dim);
    require(part.shape() == shape, "concatenate: shapes {} and {} differ outside dimension {}",
            first.shape(), part.shape(), dim);
    starts.push_back(starts.back() + shape[dim]);
    options.dtype = promote(options.dtype, part.dtype());
    options.layout = std::max(options.layout, layout_of(part));
  }
  shape[dim] = starts.back();
  const auto place = [dim, starts](const Tensor& whole, size_t i) {
    return views::narrow(whole, dim, starts[i], starts[i + 1] - starts[i]);
  };
  const Tensor result = empty(shape, options);
  for (size_t i = 0; i < parts.size(); ++i) transfer(parts[i], place(result, i));
  return record("concatenate", parts, result,
                [place](const Tensor& grad, const BackwardContext& context) {
                  Gradients gradients;
                  for (size_t i = 0; i < context.needs.size(); ++i) {
                    gradients.push_back(place(grad, i));
                  }
                  return gradients;
                });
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
