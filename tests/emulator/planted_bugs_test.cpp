#include <unistd.h>

#include <array>

#include "core/memory/storage.h"
#include "gpu/gpu.h"
#include "kernels/grid.cuh"
#include "kernels/numbers.cuh"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/convolution.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/emulator/emulator.h"
#include "stretto/runtime/graph.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

/// Checks that `statement`, with the wait after it, fails, and that the emulator says why.
#define CHECK_CAUGHT(statement, ...) \
  CHECK(!message_of<Error>([&] {     \
           statement;                \
           synchronize(gpu);         \
         }).empty());                \
  CHECK_MENTIONS(first_violation(), __VA_ARGS__)

namespace stretto::testing {
namespace {

using cuda::block_size;
using cuda::in;
using cuda::out;
using emulator::ThreadOrder;

std::string first_violation() {
  const Strings violations = emulator::take_violations();
  return violations.empty() ? "" : violations.front();
}

Tensor gpu_ones(const Shape& shape) { return ones(shape, {.device = gpu}); }

template <class... Parameters>
void run_block(void (*kernel)(Parameters...), std::type_identity_t<Parameters>... arguments) {
  cuda::launch("planted", kernel, 1, current_stream(gpu), arguments...);
}

void sum_kernel(const float* x, bool has_barrier, float* total) {
  auto* values = cuda::shared_array<float, block_size>();
  values[threadIdx.x] = x[threadIdx.x];
  for (unsigned half = block_size / 2; half > 0; half /= 2) {
    if (has_barrier) __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] += values[threadIdx.x + half];
  }
  if (threadIdx.x == 0) *total = values[0];
}

void increment_kernel(float* x, unsigned count) {
  if (threadIdx.x < count) x[threadIdx.x] += 1;
}

struct Arguments {
  int64_t count;
  float* x;
};

void struct_kernel(Arguments arguments) { increment_kernel(arguments.x, arguments.count); }

}  // namespace

TEST_CASE("a missing barrier gives wrong sums, though not in every order") {
  const auto is_right = [](ThreadOrder order, bool has_barrier) {
    const emulator::MachineScope machine({.order = order});
    const Tensor total = empty({}, {.device = gpu});
    run_block(sum_kernel, in<float>(gpu_ones({block_size})), has_barrier, out<float>(total));
    return total.item() == block_size;
  };
  for (const ThreadOrder order :
       {ThreadOrder::ascending, ThreadOrder::reversed, ThreadOrder::random}) {
    CHECK(is_right(order, true));
    CHECK(is_right(order, false) == (order == ThreadOrder::reversed));
  }
  CHECK_CAUGHT(run_block(+[] {
                 if (threadIdx.x < 7) __syncthreads();
               }),
               "planted", "barrier that only some threads reach");
  CHECK_CAUGHT(run_block(+[] {
                 if (threadIdx.x < 7) cuda::shuffle_xor(1, 1);
               }),
               "planted", "part of a warp");
}

TEST_CASE("an overrun by one element is caught, in global and in shared memory") {
  const Tensor x = gpu_ones({64});
  run_block(increment_kernel, out<float>(x), 64);
  CHECK(sum(x).item() == 128);
  CHECK_CAUGHT(run_block(increment_kernel, out<float>(x), 65), "planted",
               "past the end of a tensor");
  CHECK_CAUGHT(run_block(+[] { cuda::shared_array<float, 255>()[threadIdx.x] = 0; }),
               "past the end of a shared array");
  CHECK_CAUGHT(run_block(
                   +[](const float* y) { cuda::load<4>(y + 1); }, in<float>(gpu_ones({8}))),
               "misaligned");
}

TEST_CASE("fresh memory and what lies past a tensor read as NaN") {
  gpu_ones({100});
  CHECK(!any(isfinite(empty({100}, {.device = gpu}))).item<bool>());
  const Tensor total = empty({}, {.device = gpu});
  run_block(sum_kernel, in<float>(gpu_ones({block_size - 1})), true, out<float>(total));
  CHECK(std::isnan(total.item()));
}

TEST_CASE("a missing stream wait is caught, before a read and before memory is used again") {
  const Stream main = current_stream(gpu);
  const Stream side = numbered_stream(gpu, 1);
  const auto sum_on_the_side = [&](const Tensor& x) {
    const StreamScope scope(side);
    return sum(x);
  };
  CHECK_CAUGHT(sum_on_the_side(gpu_ones({9})), "reduce does not wait for fill");
  empty_cache(gpu);

  const auto forget_record_stream = [&] {
    const Tensor x = gpu_ones({9});
    record_event(main)->precede(side);
    sum_on_the_side(x);
  };
  forget_record_stream();
  gpu_ones({9});
  CHECK_MENTIONS(first_violation(), "a new tensor does not wait for reduce");
  empty_cache(gpu);
}

TEST_CASE("a pointer that the device cannot use is caught") {
  std::array<float, 4> on_stack{};
  const Tensor on_host = ones({4});
  CHECK_CAUGHT(run_block(increment_kernel, out<float>(on_host), 4),
               "planted was given a host pointer");
  CHECK_CAUGHT(run_block(struct_kernel, {4, on_stack.data()}), "planted was given a host pointer");
  const Tensor elsewhere = ones({4}, {.device = Device::gpu(1)});
  cuda::select(gpu);
  CHECK_CAUGHT(run_block(increment_kernel, out<float>(elsewhere), 4), "another GPU's memory");
  auto* dangling = out<float>(gpu_ones({4}));
  CHECK_CAUGHT(run_block(increment_kernel, dangling, 4), "has been released");
}

TEST_CASE("the host cannot read device memory") {
  const Tensor x = gpu_ones({4});
  synchronize(gpu);
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(write(ends[1], x.raw_data(), 4) == -1);
  CHECK(write(ends[1], ones({4}).raw_data(), 4) == 4);
  for (const int end : ends) close(end);
}

TEST_CASE("a wrong stride is caught, or else gives wrong numbers") {
  const Tensor left = to(float_pattern({1, 3, 4}, 0), gpu);
  const Tensor right = to(float_pattern({1, 4, 5}, 1), gpu);
  const Tensor output = empty({1, 3, 5}, {.device = gpu});
  const auto multiply_with = [&](const Shape& strides) {
    // The storage claims more than it has, as a mistaken descriptor would.
    const auto loose = std::make_shared<Storage>(left.mutable_raw_data(), 1000, nullptr, gpu);
    launch(gpu, kernels::Matmul{{loose, DType::float32, left.shape(), strides}, right, {}, output});
  };
  const Tensor expected = matmul(to(left, Device::cpu()), to(right, Device::cpu()));
  multiply_with({12, 4, 1});
  CHECK(relative_error(output, expected) < 1e-6);
  multiply_with({12, 1, 3});
  CHECK(relative_error(output, expected) > 0.1);
  CHECK_CAUGHT(multiply_with({12, 5, 1}), "cuBLASLt",
               "strides that reach 56 bytes, where there are 48");

  const Tensor weight = gpu_ones({4, 4, 1, 1});
  const Tensor result = empty({1, 4, 3, 2}, {.device = gpu, .layout = Layout::channels_last});
  const Tensor images = gpu_ones({2 * 2 * 4});
  const Tensor too_tall(std::make_shared<Storage>(images.mutable_raw_data(), 1000, nullptr, gpu),
                        DType::float32, result.shape(), result.strides());
  CHECK_CAUGHT(launch(gpu, kernels::Conv2d{{}, too_tall, weight, {}, result}), "cuDNN",
               "strides that reach 96 bytes, where there are 64");
  CHECK_CAUGHT(launch(gpu, kernels::Conv2d{{.stride = 2}, result, weight, {}, result}), "cuDNN",
               "the output has the wrong size");
}

TEST_CASE("launch limits and the rules of capture are enforced") {
  const auto launch_with = [](dim3 grid, dim3 block) {
    cuda::check(cuda::launch_kernel(
                    "planted", +[] {}, grid, block, cuda::native(current_stream(gpu))),
                "launch");
  };
  launch_with({1, 2, 3}, {32, 32});
  CHECK_CAUGHT(launch_with({1, 65536}, 1), "beyond the limits");
  CHECK_CAUGHT(launch_with(1, {32, 33}), "beyond the limits");
  CHECK_CAUGHT(run_block(+[] { cuda::shared_array<float, 13000>(); }), "48 KiB");
  void* memory = nullptr;
  CHECK_CAUGHT(Graph(gpu, [&] { static_cast<void>(cudaMalloc(&memory, 4)); }), "cudaMalloc",
               "being captured");
}

}  // namespace stretto::testing
