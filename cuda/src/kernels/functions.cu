#include "families.h"
#include "kernels/formulas.cuh"

namespace stretto::cuda {
using namespace kernels;

void costly_unary(const Unary& k, Stream stream) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    map<T, Source<T>>(k, stream, Elementwise<UnaryOp, true>{k.op}, k.output, k.input);
  });
}

void costly_binary(const Binary& k, Stream stream) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    map<T, Source<T>, Source<T>>(k, stream, Elementwise<BinaryOp, true>{k.op}, k.output, k.left,
                                 k.right);
  });
}

}  // namespace stretto::cuda
