#include "cpu/backend.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

struct FusedLayer {
  Shape input;
  int64_t outputs;
  int64_t size;
  int64_t stride;
  int64_t padding = size / 2;
};

// With few tiles or heavy weights, threads divide the channels too.
const std::vector<FusedLayer> fused_layers{
    {{9, 16, 13, 14}, 16, 3, 1}, {{1, 32, 16, 16}, 32, 3, 1}, {{1, 64, 8, 8}, 64, 3, 1},
    {{3, 19, 7, 5}, 37, 3, 1},   {{2, 200, 3, 3}, 168, 3, 1}, {{5, 16, 9, 10}, 33, 3, 2},
    {{4, 40, 7, 9}, 24, 1, 1},   {{5, 16, 9, 10}, 32, 1, 2},  {{2, 16, 11, 6}, 16, 3, 1, 0},
    {{2, 16, 7, 9}, 16, 3, 1, 2}};

/// A layer between two norms, with a residual before it and a shortcut's gradient to add.
class FusedProblem {
 public:
  FusedProblem(const FusedLayer& layer, DType dtype)
      : geometry_{.stride = layer.stride, .padding = layer.padding},
        wide_(promote(dtype, DType::float32)),
        input_(images(layer.input, 0, dtype)),
        residual_(images(layer.input, 1, dtype)),
        addend_(images(layer.input, 2, dtype)),
        weight_(images({layer.outputs, layer.input[1], layer.size, layer.size}, 3, dtype)) {
    const auto side = [&](int dim) {
      return (layer.input[dim] + 2 * layer.padding - layer.size) / layer.stride + 1;
    };
    grad_ = images({layer.input[0], layer.outputs, side(2), side(3)}, 4, dtype);
    next_input_ = images(grad_.shape(), 5, dtype);
    norm_ = to(pattern({kernels::norm_rows, layer.input[1]}, 6), wide_);
    next_norm_ = to(pattern({kernels::norm_rows, layer.outputs}, 7), wide_);
    next_sums_ = to(pattern({2, layer.outputs}, 8), wide_);
  }

  /// The output, its moments, both gradients and the sums for the first norm.
  std::vector<Tensor> fused(bool keeps_activation) const {
    const Results r = new_results();
    const Tensor kept = keeps_activation && geometry_.stride == 1 ? empty_like(input_) : Tensor();
    run(kernels::FusedConv2d{geometry_, input_, norm_, weight_, r.output, r.moments, residual_,
                             kept});
    r.grad_input += addend_;
    run(kernels::FusedConv2dBackward{geometry_, input_, norm_, weight_, next_gradient(),
                                     keeps_activation ? r.grad_input : addend_, r.grad_input,
                                     r.sums, r.grad_weight, kept.defined() ? Tensor() : residual_,
                                     kept});
    return r.all();
  }

  std::vector<Tensor> unfused() const {
    const Results r = new_results();
    const Tensor activation = empty_like(input_);
    run(kernels::BatchNormApply{input_, norm_, residual_, true, activation});
    run(kernels::Conv2d{geometry_, activation, weight_, {}, r.output});
    run(kernels::ChannelMoments{r.output, r.moments});
    const Tensor grad_output = empty_like(grad_);
    const Tensor grad_activation = empty_like(input_);
    run(kernels::BatchNormBackward{next_gradient(), grad_output});
    run(kernels::Conv2dBackward{geometry_, activation, weight_, grad_output, grad_activation,
                                r.grad_weight});
    grad_activation += addend_;
    run(kernels::BatchNormReduce{input_, norm_, true, activation, grad_activation, r.grad_input,
                                 r.sums});
    return r.all();
  }

 private:
  struct Results {
    Tensor output, moments, grad_input, grad_weight, sums;

    std::vector<Tensor> all() const { return {output, moments, grad_input, grad_weight, sums}; }
  };

  /// Values that every type holds exactly.
  static Tensor images(const Shape& shape, int64_t seed, DType dtype) {
    return contiguous(to(to(pattern(shape, seed), DType::bfloat16), dtype), Layout::channels_last);
  }
  static void run(const auto& kernel) { launch(Device::cpu(), kernel); }

  kernels::NormGradient next_gradient() const {
    return {next_input_, next_norm_, grad_, next_sums_};
  }
  Results new_results() const {
    return {empty_like(grad_), empty_like(next_sums_), zeros_like(input_), empty_like(weight_),
            empty({2, input_.size(1)}, {.dtype = wide_})};
  }

  kernels::ConvGeometry geometry_;
  DType wide_;
  Tensor input_, residual_, addend_, weight_, grad_, next_input_, norm_, next_norm_, next_sums_;
};

void check_results(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                   double tolerance) {
  for (size_t result = 0; result < expected.size(); ++result) {
    CAPTURE(result);
    CHECK(relative_error(actual[result], expected[result]) <= tolerance);
  }
}

}  // namespace

TEST_CASE(
    "fused convolutions match their twins and float64, with any instruction set and thread count") {
  const std::string usual = cpu::instruction_set();
  for (const FusedLayer& layer : fused_layers) {
    INFO(layer.input[1], " to ", layer.outputs, " channels, size ", layer.size, ", stride ",
         layer.stride);
    const std::vector<Tensor> exact = FusedProblem(layer, DType::float64).unfused();
    const FusedProblem problem(layer, DType::float32);
    const FusedProblem narrow(layer, DType::bfloat16);
    for (const std::string& instruction_set : cpu::instruction_sets()) {
      CAPTURE(instruction_set);
      cpu::use_instruction_set(instruction_set);
      check_results(problem.fused(true), problem.unfused(), 1e-5);
      check_results(problem.fused(false), exact, 1e-5);
      check_results(narrow.fused(true), exact, 0x1p-7);
    }
    cpu::use_instruction_set(usual);
    const Tensor narrow_output = narrow.fused(true)[0];
    for (const int threads : {1, 3, 7, 16}) {
      CAPTURE(threads);
      const ThreadCount count(threads);
      const std::vector<Tensor> results = problem.fused(true);
      check_results(results, exact, 1e-5);
      check_results(problem.fused(true), results, 0);
      CHECK(relative_error(narrow.fused(true)[0], narrow_output) == 0);
    }
  }
}

TEST_CASE("the weights' gradient stays accurate over a million pixels") {
  const ThreadCount one(1);
  for (const int64_t stride : {1, 2}) {
    CAPTURE(stride);
    // Values of one sign are the hard case: every partial sum dwarfs the next term.
    const Tensor image = float_pattern({1, 16, 32, 32}, 0, 0, 1);
    const Tensor grad = float_pattern({1, 16, 32 / stride, 32 / stride}, 1, 0, 1);
    const auto gradient = [&](int64_t copies, DType dtype) {
      const auto repeated = [&](const Tensor& x) {
        return contiguous(expand(to(x, dtype), {copies, 16, x.size(2), x.size(3)}),
                          Layout::channels_last);
      };
      const Tensor weight = zeros({16, 16, 3, 3}, {.dtype = dtype}).set_requires_grad();
      conv2d(repeated(image), weight, {}, {.stride = stride, .padding = 1})
          .backward({.gradient = repeated(grad)});
      return weight.grad() / copies;
    };
    CHECK(relative_error(gradient(1024, DType::float32), gradient(1, DType::float64)) < 1e-5);
  }
}

TEST_CASE("inference sees every change to the weights, however it is made") {
  const Tensor images = float_pattern({1, 16, 6, 6}, 0);
  const Tensor weight = contiguous(float_pattern({16, 16, 3, 3}, 1), Layout::channels_last);
  auto* held = weight.mutable_data<float>();
  const auto check = [&](const Tensor& filters, const ConvOptions& options) {
    const BatchNormArguments norm{
        .running_mean = zeros({16}), .running_var = ones({16}), .training = false, .eps = 0};
    for (int call = 0; call < 3; ++call) {
      CHECK(relative_error(conv_chain(images, {{filters, options, norm}}),
                           conv2d(to(images, DType::float64), to(filters, DType::float64), {},
                                  options)) < 1e-5);
    }
  };
  check(weight, {});
  weight += 1;
  check(weight, {});
  held[weight.numel() - 1] = 50;
  check(weight, {});
  check(weight, {.stride = 2});
  check(reshape(permute(weight, {0, 2, 3, 1}), weight.shape()),
        {});  // The same bytes, read otherwise.
  check(weight, {});
}

TEST_CASE("weights that were packed for inference do not pile up as tensors come and go") {
  const Tensor images = float_pattern({1, 16, 6, 6}, 0);
  const BatchNormArguments norm{
      .running_mean = zeros({16}), .running_var = ones({16}), .training = false};
  const auto allocated_after_use = [&] {
    const Tensor weight = float_pattern({16, 16, 3, 3}, 1);
    for (int call = 0; call < 3; ++call) conv_chain(images, {{weight, {}, norm}});
    return memory_stats().allocated_bytes;
  };
  const int64_t first = allocated_after_use();
  for (int i = 0; i < 5; ++i) CHECK(allocated_after_use() == first);
}

}  // namespace stretto::testing
