#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>

#include <numeric>
#include <span>
#include <thread>

#include "core/token_batch.h"
#include "gpu/training.h"
#include "stretto/runtime/interop.h"
#include "stretto/runtime/streams.h"
#include "stretto/tasks/predictor.h"

namespace stretto::testing {
namespace {

/// One that the host program has made.
cudaStream_t host_stream() {
  cudaStream_t stream = nullptr;
  REQUIRE(cudaSetDevice(gpu.index) == cudaSuccess);
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  return stream;
}

}  // namespace

TEST_CASE("a fit on the host's own stream gives the same losses, with graphs too") {
  const Doubles expected = logged_values(small_resnet_run(gpu, "3ba"));
  for (const bool graphs : {false, true}) {
    const StreamScope scope({gpu, host_stream()});
    TrainerOptions options = small_resnet_run(gpu, "3ba");
    options.capture_graphs = graphs;
    CHECK(logged_values(options) == expected);
  }
}

TEST_CASE("work on the host's GPU memory is ordered by the host's stream alone") {
  cudaStream_t stream = host_stream();
  constexpr size_t bytes = 4 * sizeof(float);
  void* memory = nullptr;
  void* pinned = nullptr;
  REQUIRE(cudaMalloc(&memory, bytes) == cudaSuccess);
  REQUIRE(cudaHostAlloc(&pinned, bytes, cudaHostAllocDefault) == cudaSuccess);
  const std::span values(static_cast<float*>(pinned), 4);
  std::iota(values.begin(), values.end(), 1);
  CHECK(cudaMemcpyAsync(memory, pinned, bytes, cudaMemcpyHostToDevice, stream) == cudaSuccess);
  int deletions = 0;
  {
    const StreamScope scope({gpu, stream});
    const Tensor x = from_memory(
        memory, DType::float32, {2, 2},
        {.device = gpu, .deleter = [&] { deletions += cudaFree(memory) == cudaSuccess ? 1 : 0; }});
    x += matmul(x, x);
    CHECK(cudaMemcpyAsync(pinned, memory, bytes, cudaMemcpyDeviceToHost, stream) == cudaSuccess);
    CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
    CHECK(Floats(values.begin(), values.end()) == Floats{8, 12, 18, 26});
    x *= 2;  // Still queued when the last view goes.
  }
  CHECK(deletions == 1);
  CHECK(cudaFreeHost(pinned) == cudaSuccess);
}

TEST_CASE("DLPack carries a tensor on the GPU without a copy") {
  const Tensor x = transpose(to(float_pattern({3, 5}, 0), gpu), 0, 1);
  DLManagedTensor* exported = to_dlpack(x);
  CHECK(exported->dl_tensor.device.device_type == kDLCUDA);
  const Tensor back = from_dlpack(exported);
  CHECK((back.device() == gpu && back.raw_data() == x.raw_data()));
  CHECK(relative_error(back + 1, x + 1) == 0);
}

TEST_CASE("after an export through DLPack, the host's copy of a tensor is not believed") {
  const Tensor tokens = to(arange(4), gpu);
  const Tensor x = with_mirror(tokens, arange(4));
  const Tensor alias = from_dlpack(to_dlpack(x));
  alias += 1;
  CHECK(read_on_host(x).to_vector<int64_t>() == std::vector<int64_t>{1, 2, 3, 4});
}

TEST_CASE("a predictor on the GPU serves several threads, and answers where it was asked") {
  const auto predictor_on = [](Device device) {
    return Predictor({.model = small_resnet_run(device, "1ba").model,
                      .device = device,
                      .precision = Precision::fp32});
  };
  const Tensor images = float_pattern({2, 3, 8, 8}, 0);
  const Tensor expected = predictor_on(Device::cpu())(images);
  const Predictor predictor = predictor_on(gpu);
  CHECK(predictor(to(images, gpu)).device() == gpu);
  std::vector<Tensor> results(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) threads.emplace_back([&] { result = predictor(images); });
  }
  for (const Tensor& result : results) {
    CHECK(result.device().is_cpu());
    CHECK(relative_error(result, expected) < 1e-5);
  }
}

}  // namespace stretto::testing
