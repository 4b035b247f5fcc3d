// A plug-in with two entries, for the tests of loading.

#include <algorithm>

#include "stretto/kernels/plugin.h"

namespace {

using namespace stretto;

void add_relu(kernels::Plugin& plugin) {
  const auto claims = [](const kernels::Unary& k) {
    return k.op == kernels::UnaryOp::relu && k.input.dtype() == DType::float32 &&
           k.input.is_contiguous() && k.output.is_contiguous();
  };
  const auto run = [](const kernels::Unary& k, Stream) {
    std::transform(k.input.data<float>(), k.input.data<float>() + k.input.numel(),
                   k.output.mutable_data<float>(), [](float x) { return std::max(x, 0.0F); });
  };
  plugin.add<kernels::Unary>(DeviceType::cpu, {"plain_relu", claims, run});
}

void add_cube(kernels::Plugin& plugin) {
  plugin.add_case(
      {"cube(a)", {{{3, 5}}}, [](kernels::OpCase::Args x) { return x[0] * square(x[0]); }});
}

}  // namespace

STRETTO_PLUGIN(add_relu);
STRETTO_PLUGIN(add_cube);
