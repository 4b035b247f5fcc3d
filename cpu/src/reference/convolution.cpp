#include "stretto/core/kernels/convolution.h"

#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// Lists the products that make up a convolution. It and its gradients differ only in which of the
/// three elements of each product is the one being summed.
class Products {
 public:
  Products(const ConvGeometry& geometry, const Tensor& input, const Tensor& weight,
           const Tensor& output)
      : geometry_(geometry), input_(input), weight_(weight), output_(output) {}

  int64_t per_plane() const {
    return output_.size(2) * output_.size(3) * weight_.numel() / weight_.size(0);
  }

  /// Calls `visit(x, w, y)` with the offsets in each product of image n's output channel o.
  template <class Visit>
  void for_each(int64_t n, int64_t o, const Visit& visit) const {
    const Shape kernel = weight_.shape();
    const Shape image = input_.shape();
    const Shape result = output_.shape();
    const Shape x = input_.strides();
    const Shape w = weight_.strides();
    const Shape y = output_.strides();
    const int64_t first_channel = o / (kernel[0] / geometry_.groups) * kernel[1];
    const auto& [stride, padding, dilation, groups] = geometry_;
    for (int64_t pixel = 0; pixel < result[2] * result[3]; ++pixel) {
      const int64_t i = pixel / result[3];
      const int64_t j = pixel % result[3];
      for (int64_t tap = 0; tap < kernel[2] * kernel[3]; ++tap) {
        const int64_t r = tap / kernel[3];
        const int64_t s = tap % kernel[3];
        const int64_t row = i * stride.height - padding.height + r * dilation.height;
        const int64_t column = j * stride.width - padding.width + s * dilation.width;
        if (row < 0 || row >= image[2] || column < 0 || column >= image[3]) continue;
        for (int64_t c = 0; c < kernel[1]; ++c) {
          visit(n * x[0] + (first_channel + c) * x[1] + row * x[2] + column * x[3],
                o * w[0] + c * w[1] + r * w[2] + s * w[3],
                n * y[0] + o * y[1] + i * y[2] + j * y[3]);
        }
      }
    }
  }

 private:
  const ConvGeometry& geometry_;
  const Tensor& input_;
  const Tensor& weight_;
  const Tensor& output_;
};

void clear(const Out<double>& totals) { std::fill_n(totals.data(), totals.tensor().numel(), 0.0); }

void conv2d(const Conv2d& k) {
  const In<double> input(k.input);
  const In<double> weight(k.weight);
  const Out<double> output(k.output);
  if (k.bias.defined()) {
    host_copy(views::restride(k.bias, k.output.shape(), {0, 1, 0, 0}), output.tensor());
  } else {
    clear(output);
  }
  const Products products(k.geometry, input.tensor(), weight.tensor(), output.tensor());
  const int64_t channels = k.output.size(1);
  parallel_for(k.output.size(0) * channels, products.per_plane(), [&](int64_t plane) {
    products.for_each(plane / channels, plane % channels,
                      [&](int64_t x, int64_t w, int64_t y) { output[y] += input[x] * weight[w]; });
  });
}

void conv2d_backward(const Conv2dBackward& k) {
  const In<double> grad_output(k.grad_output);
  const int64_t images = k.grad_output.size(0);
  const int64_t channels = k.grad_output.size(1);
  if (k.grad_input.defined()) {
    const In<double> weight(k.weight);
    const Out<double> grad_input(k.grad_input);
    clear(grad_input);
    const Products products(k.geometry, grad_input.tensor(), weight.tensor(), grad_output.tensor());
    parallel_for(images, channels * products.per_plane(), [&](int64_t n) {
      for (int64_t o = 0; o < channels; ++o) {
        products.for_each(n, o, [&](int64_t x, int64_t w, int64_t y) {
          grad_input[x] += grad_output[y] * weight[w];
        });
      }
    });
  }
  if (k.grad_weight.defined()) {
    const In<double> input(k.input);
    const Out<double> grad_weight(k.grad_weight);
    clear(grad_weight);
    const Products products(k.geometry, input.tensor(), grad_weight.tensor(), grad_output.tensor());
    parallel_for(channels, images * products.per_plane(), [&](int64_t o) {
      for (int64_t n = 0; n < images; ++n) {
        products.for_each(n, o, [&](int64_t x, int64_t w, int64_t y) {
          grad_weight[w] += grad_output[y] * input[x];
        });
      }
    });
  }
}

}  // namespace

void add_convolution(Table& table) {
  add(table, conv2d);
  add(table, conv2d_backward);
}

}  // namespace stretto::cpu::reference
