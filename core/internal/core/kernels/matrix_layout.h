#pragma once

#include <algorithm>
#include <cstdint>

#include "stretto/core/tensor.h"

namespace stretto {

/// An operand of the Matmul kernel as BLAS describes one. The stride of a dimension of size 1 is
/// arbitrary, and is not passed on.
struct MatrixLayout {
  explicit MatrixLayout(const Tensor& x)
      : rows(x.size(1)),
        columns(x.size(2)),
        is_row_major((columns == 1 || x.stride(2) == 1) && (rows == 1 || x.stride(1) >= columns)),
        leading(is_row_major ? (rows == 1 ? columns : x.stride(1))
                             : (columns == 1 ? rows : std::max(x.stride(2), rows))),
        batch_stride(x.size(0) == 1 ? 0 : x.stride(0)) {}

  int64_t rows;
  int64_t columns;
  bool is_row_major;
  int64_t leading;
  int64_t batch_stride;
};

}  // namespace stretto
