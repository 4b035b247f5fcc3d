#pragma once

#include <cstdint>

#include "simd/scratch.h"

// Matrix products on one thread, with little to set up.
namespace stretto::cpu::simd {

/// A matrix whose rows or whose columns are contiguous.
template <class T>
struct MatrixView {
  T* at(int64_t row, int64_t column) const { return data + row * row_step + column * column_step; }
  /// A null view stays one.
  MatrixView from(int64_t row, int64_t column) const {
    return {data != nullptr ? at(row, column) : data, row_step, column_step};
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
            start.from(row, column),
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

/// A right factor in the form that products use, for one that is used many times.
Scratch pack_right(MatrixView<const float> right, int64_t depth, int64_t columns);
/// With that, for a product that has no right factor, and whose left one has contiguous rows.
void multiply(const MatrixProduct& product, const Scratch& right);

}  // namespace stretto::cpu::simd
