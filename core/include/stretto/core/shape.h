#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto {

/// Up to `max_rank` integers, held inline: the sizes of a tensor, or its strides.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  Shape(const std::vector<int64_t>& values) : Shape(std::span(values)) {}
  explicit Shape(std::span<const int64_t> values);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int index) const { return values_[index]; }
  int64_t& operator[](int index) { return values_[index]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  void insert(int index, int64_t value);
  void push_back(int64_t value) { insert(size_, value); }
  void erase(int index);

  /// The product of the sizes. Throws if one is negative or the product overflows.
  int64_t numel() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::ranges::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, max_rank> values_{};
  int size_ = 0;
};

/// Some dimensions of a tensor: one, a list, or by default all.
struct Dims {
  Dims() = default;
  Dims(int dim) : list{dim} {}
  Dims(std::initializer_list<int64_t> dims) : list(dims) {}
  Dims(const Shape& dims) : list(dims) {}
  /// These would pass for a dimension, as in `sum(x, true)` or `max(x, 0.5)`.
  template <class T>
    requires std::same_as<T, bool> || std::floating_point<T>
  Dims(T) = delete;

  Shape list;
};

/// A height and a width. One number stands for both.
struct Size2d {
  int64_t height = 0;
  int64_t width = 0;

  constexpr Size2d() = default;
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t height, int64_t width) : height(height), width(width) {}
  friend bool operator==(const Size2d&, const Size2d&) = default;
};

/// A depth, a height and a width. One number stands for all three.
struct Size3d {
  int64_t depth = 0;
  int64_t height = 0;
  int64_t width = 0;

  constexpr Size3d() = default;
  constexpr Size3d(int64_t all) : depth(all), height(all), width(all) {}
  constexpr Size3d(int64_t depth, int64_t height, int64_t width)
      : depth(depth), height(height), width(width) {}
  friend bool operator==(const Size3d&, const Size3d&) = default;
};

/// The order of elements in memory. Shapes read N, C, H, W in either.
enum class Layout : uint8_t {
  contiguous,
  channels_last,  ///< Dimension 1 varies fastest, then the last, the one before it, and so on.
};

/// The strides, in elements, of a gap-free tensor.
Shape strides_for(const Shape& shape, Layout layout = Layout::contiguous);

std::string to_string(const Shape& shape);
std::string to_string(Size2d size);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace stretto

#pragma GCC visibility pop
