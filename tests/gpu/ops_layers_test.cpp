#include "gpu/gpu.h"
#include "testing/layer_cases.h"

namespace stretto::testing {

TEST_CASE("layers give the CPU's outputs and gradients, also under autocast") {
  const json golden = read_golden("layers");
  for (const auto& entry : layer_cases()) {
    INFO(entry.first);
    const json& shapes = golden.at(entry.first)["shapes"];
    const Tensors expected = entry.second.results(shapes, DType::float64);
    check_agreement(entry.second.results(shapes, DType::float32, gpu), expected, 1e-5);
    const Autocast autocast(DType::float16);
    check_agreement(entry.second.results(shapes, DType::float32, gpu), expected, 0.03);
  }
}

TEST_CASE("brackets and samples work on the GPU, and a bad index is reported") {
  const Tensor x = zeros({2, 3}, {.device = gpu});
  x[{tensor({0, -1}), tensor({2, 0})}] = 1;
  x[x > 0] += 1;
  CHECK(x.to_vector() == Floats{0, 0, 2, 2, 0, 0});
  CHECK(multinomial(x, 2, true).to_vector() == Floats{2, 2, 0, 0});
  CHECK_FAILS((x[{tensor({0}), tensor({3})}].to_vector()), "index 3", "size 3");
}

}  // namespace stretto::testing
