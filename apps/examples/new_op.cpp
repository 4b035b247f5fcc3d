// A new differentiable operation, whole: Mish, which is x·tanh(softplus(x)).
//
//   stretto bench ops mish --plugin new_op.so

#include <stretto/kernels/plugin.h>

#include <cmath>

using namespace stretto;

namespace {

/// A kernel is a struct of arguments, with a name. These are all contiguous.
struct Mish {
  static constexpr const char* name = "example.mish";  // No name of Stretto's has a dot.
  Tensor input;
  Tensor output;
  Tensor slope;
};

template <class T>
void mish_on_cpu(const Mish& k, Stream /*stream*/) {
  const T* x = k.input.data<T>();
  T* y = k.output.mutable_data<T>();
  T* slope = k.slope.mutable_data<T>();
  parallel_for(k.input.numel(), 50, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T gate = std::tanh(std::log1p(std::exp(x[i])));
      y[i] = x[i] * gate;
      slope[i] = gate + x[i] * (1 - gate * gate) / (1 + std::exp(-x[i]));
    }
  });
}

Tensor mish(const Tensor& x) {
  const Tensor input = contiguous(x.detach());
  const Mish kernel{input, empty_like(input), empty_like(input)};
  launch(x.device(), kernel);
  return record("mish", {x}, kernel.output,
                [slope = kernel.slope](const Tensor& grad, const BackwardContext&) {
                  return Gradients{grad * slope};
                });
}

template <class T>
bool holds(const Mish& k) {
  return k.input.dtype() == dtype_of<T>();
}

void add_mish(kernels::Plugin& plugin) {
  plugin.add<Mish>(DeviceType::cpu, {"in_float32", holds<float>, mish_on_cpu<float>});
  // The gradient check needs this one, which is also the other's reference.
  plugin.add<Mish>(DeviceType::cpu, {"in_float64", holds<double>, mish_on_cpu<double>});
  for (const Shape& shape : {Shape{3, 7}, Shape{32, 16, 32, 32}}) {
    plugin.add_case({.expression = "mish(a)",
                     .inputs = {{.shape = shape, .low = -4, .high = 4}},
                     .run = [](kernels::OpCase::Args x) { return mish(x[0]); }});
  }
}

}  // namespace

STRETTO_PLUGIN(add_mish);
