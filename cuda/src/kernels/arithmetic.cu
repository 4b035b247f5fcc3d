#include <functional>

#include "families.h"
#include "kernels/formulas.cuh"

// The elementwise functions that memory limits. functions.cu has the costly ones.
namespace stretto::cuda {
namespace {

using namespace kernels;

struct Comparison {
  template <class T, int Width>
  __device__ Pack<bool, Width> operator()(const Pack<T, Width>& left,
                                          const Pack<T, Width>& right) const {
    switch (op) {
      case CompareOp::equal: return lanewise(std::equal_to<T>(), left, right);
      case CompareOp::not_equal: return lanewise(std::not_equal_to<T>(), left, right);
      case CompareOp::less: return lanewise(std::less<T>(), left, right);
      default: return lanewise(std::less_equal<T>(), left, right);
    }
  }

  CompareOp op;
};

void unary(const Unary& k, Stream stream) {
  if (is_costly(k)) return costly_unary(k, stream);
  with_type(k.output.dtype(), [&]<class T>(T) {
    map<T, Source<T>>(k, stream, Elementwise<UnaryOp, false>{k.op}, k.output, k.input);
  });
}

void compare(const Compare& k, Stream stream) {
  with_type(k.left.dtype(), [&]<class T>(T) {
    map<bool, Source<T>, Source<T>>(k, stream, Comparison{k.op}, k.output, k.left, k.right);
  });
}

}  // namespace

void binary(const Binary& k, Stream stream) {
  if (is_costly(k)) return costly_binary(k, stream);
  with_type(k.output.dtype(), [&]<class T>(T) {
    map<T, Source<T>, Source<T>>(k, stream, Elementwise<BinaryOp, false>{k.op}, k.output, k.left,
                                 k.right);
  });
}

void add_arithmetic(Table& table) {
  add(table, unary);
  add(table, binary);
  add(table, compare);
}

}  // namespace stretto::cuda
