#pragma once

#include <cstdint>

// Matrix products on one thread, with little to set up.
namespace stretto::cpu::simd {

/// A matrix whose rows or whose columns are contiguous.
template <class T>
struct MatrixView {
  T* at(int64_t row, int64_t column) const { return data + row * row_step + column * column_step; }
  MatrixView from(int64_t row, int64_t column) const {
    return {at(row, column), row_step, column_step};
  }
  MatrixView transposed() const { return {data, column_step, row_step}; }

  T* data = nullptr;
  int64_t row_step = 0;
  int64_t column_step = 1;
};

/// result = left × right + start. The rows of the last two are contiguous.
struct MatrixProduct {
  MatrixView<const float> left;   ///< [rows, depth]
  MatrixView<const float> right;  ///< [depth, columns]
  MatrixView<const float> start;  ///< Null, or a bias with a row step of 0, or the result itself.
  MatrixView<float> result;
  int64_t rows;
  int64_t columns;
  int64_t depth;

  MatrixProduct part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
    return {left.from(row, 0),
            right.from(0, column),
            start.data != nullptr ? start.from(row, column) : start,
            result.from(row, column),
            row_count,
            column_count,
            depth};
  }
  /// The product of some of the terms, which adds to the result unless they are the first.
  MatrixProduct terms(int64_t first, int64_t count) const {
    return {left.from(0, first),
            right.from(first, 0),
            first == 0 ? start : MatrixView<const float>{result.data, result.row_step},
            result,
            rows,
            columns,
            count};
  }
};

void multiply(const MatrixProduct& product);

}  // namespace stretto::cpu::simd
