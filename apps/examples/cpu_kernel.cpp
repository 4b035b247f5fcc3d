// A CPU kernel of your own: the forward pass of a 1×1 convolution.
//
//   stretto bench ops 1x1 --plugin cpu_kernel.so
//   stretto train -f quickstart_baseline --plugin cpu_kernel.so

#include <stretto/kernels/plugin.h>

#include <numeric>

using namespace stretto;

namespace {

bool is_pointwise(const kernels::Conv2d& k) {
  return k.input.dtype() == DType::float32 && k.weight.size(2) == 1 && k.weight.size(3) == 1 &&
         k.geometry.padding == 0 && k.geometry.groups == 1;
}

/// Images are channels-last, so a pixel's channels lie side by side, as do a filter's.
void pointwise(const kernels::Conv2d& k, Stream /*stream*/) {
  const int64_t inputs = k.input.size(1);
  const int64_t outputs = k.output.size(1);
  const int64_t height = k.output.size(2);
  const int64_t width = k.output.size(3);
  const auto* images = k.input.data<float>();
  const auto* filters = k.weight.data<float>();
  const float* bias = k.bias.defined() ? k.bias.data<float>() : nullptr;
  auto* results = k.output.mutable_data<float>();

  parallel_for(k.output.numel() / outputs, inputs * outputs, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const int64_t row = pixel / width % height * k.geometry.stride.height;
      const int64_t column = pixel % width * k.geometry.stride.width;
      const int64_t image = pixel / width / height;
      const float* source =
          images + ((image * k.input.size(2) + row) * k.input.size(3) + column) * inputs;
      for (int64_t c = 0; c < outputs; ++c) {
        results[pixel * outputs + c] = std::transform_reduce(
            source, source + inputs, filters + c * inputs, bias != nullptr ? bias[c] : 0.0F);
      }
    }
  });
}

void add_pointwise(kernels::Plugin& plugin) {
  plugin.add<kernels::Conv2d>(DeviceType::cpu,
                              {.name = "pointwise", .claims = is_pointwise, .run = pointwise});
}

}  // namespace

STRETTO_PLUGIN(add_pointwise);
