#include "stretto/core/shape.h"

#include <ostream>

#include "core/check.h"

namespace stretto {

Shape::Shape(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

void Shape::insert(int index, int64_t value) {
  require(size_ < max_rank, "a tensor has at most {} dimensions", max_rank);
  for (int i = size_++; i > index; --i) values_[i] = values_[i - 1];
  values_[index] = value;
}

void Shape::erase(int index) {
  for (int i = index + 1; i < size_; ++i) values_[i - 1] = values_[i];
  --size_;
}

int64_t Shape::numel() const {
  // Leaves room to multiply by an element's size, and holds for the strides of empty tensors too.
  constexpr int64_t limit = int64_t{1} << 59;
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t size : *this) {
    require(size >= 0, "shape {} has a negative size", *this);
    is_empty = is_empty || size == 0;
    const bool overflowed = __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product);
    require(!overflowed && product < limit, "shape {} has too many elements", *this);
  }
  return is_empty ? 0 : product;
}

Shape strides_for(const Shape& shape, Layout layout) {
  shape.numel();  // Refuses shapes whose strides would overflow.
  Shape strides = shape;
  int64_t stride = 1;
  const auto place = [&](int dim) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  };
  const bool channels_last = layout == Layout::channels_last && shape.size() > 2;
  if (channels_last) place(1);
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    if (dim != 1 || !channels_last) place(dim);
  }
  return strides;
}

int wrap_dim(std::string_view op, int64_t dim, const Shape& shape) {
  require(dim >= -shape.size() && dim < shape.size(), "{}: shape {} has no dimension {}", op, shape,
          dim);
  return static_cast<int>(dim < 0 ? dim + shape.size() : dim);
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

std::string to_string(Size2d size) { return fmt::format("{}x{}", size.height, size.width); }

}  // namespace stretto
