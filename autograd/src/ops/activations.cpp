#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {

Tensor leaky_relu(const Tensor& x) { return leaky_relu(x, 0.01); }
Tensor elu(const Tensor& x) { return elu(x, 1); }

Tensor logsigmoid(const Tensor& x) {
  check_floating("logsigmoid", x);
  return to(-softplus(-x), x.dtype());
}

Tensor glu(const Tensor& x, int dim) {
  const int64_t size = x.shape()[wrap_dim("glu", dim, x.shape())];
  require(size % 2 == 0, "glu: dimension {} of shape {} cannot be halved", dim, x.shape());
  return slice(x, dim, 0, size / 2) * sigmoid(slice(x, dim, size / 2));
}

}  // namespace stretto
