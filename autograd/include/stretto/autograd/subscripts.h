#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "stretto/autograd/arithmetic.h"

#pragma GCC visibility push(default)

// Indexing as in PyTorch.
//
//     using namespace stretto::indexing;
//     x[0][1];                        // x[0][1]
//     x[{Slice(), Slice(1, none)}];   // x[:, 1:]
//     x[{ellipsis, none}];            // x[..., None]
//     x[{rows, columns}] = 1;
//     x[x < 0] *= 2;
namespace stretto {

namespace indexing {

/// Python's start:stop:step, with a positive step.
struct Slice {
  explicit Slice(std::optional<int64_t> start = {}, std::optional<int64_t> stop = {},
                 int64_t step = 1)
      : start(start.value_or(0)), stop(stop.value_or(INT64_MAX)), step(step) {}

  int64_t start;
  int64_t stop;
  int64_t step;
};

struct Ellipsis {};

/// Python's None: a new dimension of size 1, or the open end of a Slice.
inline constexpr std::nullopt_t none = std::nullopt;
/// As many whole dimensions as the other indices leave.
inline constexpr Ellipsis ellipsis;

}  // namespace indexing

/// One of the indices between brackets. A tensor holds integers, or is a boolean mask.
class TensorIndex {
 public:
  using Value = std::variant<std::monostate, int64_t, indexing::Slice, indexing::Ellipsis, Tensor>;

  template <std::integral T>
    requires(!std::same_as<T, bool>)
  TensorIndex(T index) : value_(static_cast<int64_t>(index)) {}
  TensorIndex(indexing::Slice slice) : value_(slice) {}
  TensorIndex(std::nullopt_t /*none*/) {}
  TensorIndex(indexing::Ellipsis ellipsis) : value_(ellipsis) {}
  TensorIndex(Tensor indices) : value_(std::move(indices)) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

using TensorIndices = std::vector<TensorIndex>;

/// x[indices]. It is a view unless one of them is a tensor. A mask waits for the device.
Tensor index(const Tensor& x, const TensorIndices& indices);
/// A copy of `x` with `value` assigned to that part, or added to it. Unless they are added, which
/// of several values for one element stays is unspecified.
Tensor index_put(const Tensor& x, const TensorIndices& indices, const Operand& value,
                 bool accumulate = false);
/// The same in place. If that is recorded, the earlier views of `x` can no longer be used in
/// recorded operations.
void index_put_(const Tensor& x, const TensorIndices& indices, const Operand& value,
                bool accumulate = false);

/// What brackets give: a tensor like any other, which until it has a name can also be assigned to.
class IndexedTensor : public Tensor {
 public:
  IndexedTensor(const Tensor& whole, TensorIndices indices);
  IndexedTensor(const IndexedTensor&) = default;
  IndexedTensor(IndexedTensor&&) = default;
  ~IndexedTensor() = default;

  IndexedTensor& operator=(const IndexedTensor&) & = default;
  IndexedTensor& operator=(IndexedTensor&&) & = default;
  IndexedTensor& operator=(const Tensor& other) &;

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  void operator=(const Operand& value) && { write(value); }
  void operator=(const IndexedTensor& value) && { write(value); }
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  void operator+=(const Operand& value) && { update("+=", add, value); }
  void operator-=(const Operand& value) && { update("-=", subtract, value); }
  void operator*=(const Operand& value) && { update("*=", multiply, value); }
  void operator/=(const Operand& value) && { update("/=", divide, value); }

  IndexedTensor operator[](const TensorIndex& index) const& { return {*this, {index}}; }
  IndexedTensor operator[](std::initializer_list<TensorIndex> indices) const& {
    return {*this, indices};
  }
  IndexedTensor operator[](const TensorIndex& index) && { return part({index}); }
  IndexedTensor operator[](std::initializer_list<TensorIndex> indices) && { return part(indices); }

 private:
  /// An assignment to it goes on to what this is a part of.
  IndexedTensor part(TensorIndices indices) const;
  bool is_view() const;
  void write(const Operand& value) const;
  void update(const char* op, Tensor (*function)(const Operand&, const Operand&),
              const Operand& value) const;

  Tensor whole_;
  TensorIndices indices_;
  std::shared_ptr<const IndexedTensor> outer_;  // Set if `whole_` came from brackets too.
};

}  // namespace stretto

#pragma GCC visibility pop
