#include "stretto/core/kernels/matmul.h"

#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

void matmul(const kernels::Matmul& k) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> left(k.left);
    const In<T> right(k.right);
    const In<T> bias(k.bias);
    const Out<T> output(k.output);
    const int64_t rows = k.output.size(1);
    const int64_t columns = k.output.size(2);
    const int64_t depth = k.left.size(2);
    parallel_for(k.output.size(0) * rows, columns * depth, [&](int64_t item) {
      const int64_t b = item / rows;
      const int64_t i = item % rows;
      for (int64_t j = 0; j < columns; ++j) {
        double total = bias ? bias(j) : 0;
        for (int64_t d = 0; d < depth; ++d) total += double{left(b, i, d)} * right(b, d, j);
        output(b, i, j) = static_cast<T>(total);
      }
    });
  });
}

}  // namespace

void add_matmul(kernels::Table& table) { add(table, matmul); }

}  // namespace stretto::cpu::reference
