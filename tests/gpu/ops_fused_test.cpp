#include "autograd/evaluation.h"
#include "gpu/gpu.h"
#include "stretto/program/compile.h"
#include "stretto/runtime/graph.h"
#include "testing/random_programs.h"

namespace stretto::testing {

TEST_CASE("made-up programs give their eager results on the GPU") {
  for (uint64_t seed = 0; seed < (is_emulated() ? 12 : 300); ++seed)
    check_random_program(seed, gpu, seed % 5 == 4 ? DType::bfloat16 : DType::float32);
}

TEST_CASE("a fused kernel has every formula that the CPU's has") {
  const auto results = [](Device device) {
    const Tensor a = float_pattern({3, 11}, 0, 0.1, 4).to(device);
    const Tensor b = float_pattern({11}, 1, -4, 4).to(device);
    return compile([&] {
      Tensors all;
#define STRETTO_UNARY(name, ...) all.push_back(name(a * 1));
#define STRETTO_BINARY(name, domain, ...) \
  if (std::string_view(#domain) != "integers") all.push_back(name(a * 1, b));
#include "stretto/core/kernels/functions.def"
      return all;
    })();
  };
  check_agreement(results(gpu), results(Device::cpu()), 1e-6);
}

TEST_CASE("fused rows and sums of any length agree with the CPU's, in a graph too") {
  for (const Shape& shape : {Shape{700, 3}, Shape{40, 130}, Shape{3, 2100}}) {
    CAPTURE(shape);
    const auto step = compile([](const Tensor& x, const Tensor& weight) {
      const Tensor y = (x - x.min(1, true)) * (x.square().mean(1, true) + 1).rsqrt() * weight;
      return grad(y.sin().mean(), {x, weight});
    });
    const Tensor x = float_pattern(shape, 0).set_requires_grad();
    const Tensor weight = float_pattern({shape[1]}, 1).set_requires_grad();
    const Tensor x_there = x.detach().to(gpu).set_requires_grad();
    const Tensor weight_there = weight.detach().to(gpu).set_requires_grad();
    const Tensors found{zeros_like(x_there), zeros_like(weight_there)};
    Graph(gpu, [&] {
      const Tensors gradients = step(x_there, weight_there);
      for (size_t i = 0; i < found.size(); ++i) copy_(found[i], gradients[i]);
    }).replay();
    check_agreement(found, step(x, weight), 1e-5);
  }
}

}  // namespace stretto::testing
