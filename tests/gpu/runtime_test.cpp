#include <nlohmann/json.hpp>
#include <thread>

#include "cudnn/plans.h"
#include "gpu/gpu.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/data/loader.h"
#include "stretto/data/vision.h"
#include "stretto/optim/optimizer.h"
#include "stretto/runtime/graph.h"
#include "stretto/runtime/streams.h"
#include "testing/checks.h"

namespace stretto::testing {

// gpu-check saves this line. Descriptions like it let tests/cudnn plan without the card.
TEST_CASE("cuDNN describes the card") {
  if (is_emulated()) return;
  const auto properties = nlohmann::json::parse(cuda::cudnn::properties_of(gpu));
  CHECK(properties.at("multiProcessorCount").get<int>() > 0);
  MESSAGE("card properties: ", properties.dump());
}

TEST_CASE("tensors of any layout travel both ways with their gradients") {
  CHECK(best_device() == gpu);
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{40, 50, 60}}) {
    const Tensor x = float_pattern(shape, 0).set_requires_grad();
    const Tensor view = slice(permute(x, {2, 0, 1}), 0, 1, 99, 2);
    const Tensor there = to(view, gpu);
    const Tensor expected = clone(view.detach());
    sum(to(there * 2, Device::cpu())).backward();
    fill_(x.detach(), 0);  // The copy has its own.
    CHECK(relative_error(there, expected) == 0);
    CHECK((x.grad().device().is_cpu() &&
           sum(x.grad()).item() == 2 * static_cast<double>(view.numel())));
  }
}

TEST_CASE("freed memory is used again and empty_cache gives it back") {
  empty_cache(gpu);
  const MemoryStats before = memory_stats(gpu);
  for (int round = 0; round < 3; ++round) {
    const Tensor x = zeros({10 << 20}, {DType::uint8, gpu});
    CHECK(memory_stats(gpu).allocated_bytes == before.allocated_bytes + (10 << 20));
  }
  CHECK(memory_stats(gpu).system_allocations <= before.system_allocations + 1);
  CHECK(memory_stats(gpu).peak_allocated_bytes >= 10 << 20);
  empty_cache(gpu);
  CHECK(memory_stats(gpu).reserved_bytes == before.reserved_bytes);
  CHECK_FAILS(empty({int64_t{1} << 40}, {.device = gpu}), "out of memory on gpu:0",
              "asked for 4194304.0 MiB", "held by tensors", "free");
  CHECK(sum(ones({3}, {.device = gpu})).item() == 3);
}

TEST_CASE("events order streams and record_stream keeps memory from being used too soon") {
  const Stream main = current_stream(gpu);
  const Stream side = numbered_stream(gpu, 1);
  const auto start = record_event(side);
  Tensor doubled;
  {
    const Tensor x = ones({5000}, {.device = gpu});
    record_event(main)->precede(side);
    record_stream(x, side);
    const StreamScope scope(side);
    doubled = x * 2;
  }
  const Tensor in_its_place = zeros({5000}, {.device = gpu});
  const auto end = record_event(side);
  end->precede(main);
  CHECK(sum(doubled + in_its_place).item() == 10000);
  CHECK((end->ready() && end->seconds_since(*start) > 0));
  CHECK(current_stream(gpu).handle == main.handle);
}

TEST_CASE("tensors pass between threads") {
  Tensor x = ones({1000}, {.device = gpu});
  std::jthread([&] { x = x + 1; }).join();
  CHECK(sum(x).item() == 2000);
}

TEST_CASE("an op on two devices names itself and both") {
  const Tensor here = ones({1, 1, 2, 2});
  const Tensor there = to(here, gpu);
  CHECK_FAILS(here + there, "add", "cpu and gpu:0");
  CHECK_FAILS(there *= here, "*=", "gpu:0 and cpu");
  CHECK_FAILS(matmul(there, here), "matmul", "gpu:0 and cpu");
  CHECK_FAILS(conv2d(there, here), "conv2d", "gpu:0 and cpu");
  CHECK_FAILS(batch_norm(there, {.weight = ones({1})}), "batch_norm", "gpu:0 and cpu");
  CHECK_FAILS(concatenate({there, here}), "concatenate", "gpu:0 and cpu");
  CHECK_FAILS(index_select(there, 0, arange(1)), "index_select", "gpu:0 and cpu");
  CHECK_FAILS(cross_entropy(there, here), "cross_entropy", "gpu:0 and cpu");
  CHECK_FAILS(where(here > 0, there, 0), "where", "cpu and gpu:0");
  CHECK_REFUSED(zeros({1}, {.device = Device::gpu(63)}), "gpu:63", "the driver has");
}

TEST_CASE("a bad index is reported at the next wait and the GPU goes on working") {
  const Tensor logits = zeros({2, 3}, {.device = gpu});
  const Tensor labels = to(tensor<int64_t>({1, 7}), gpu);
  CHECK_FAILS(cross_entropy(logits, labels).item(), "cross_entropy", "target 1 is the label 7",
              "3 classes");
  CHECK_FAILS(sum(index_select(logits, 1, labels)).item(), "index_select", "index 7", "size 3");
  one_hot(labels, 5);
  CHECK_FAILS(synchronize(gpu), "one_hot", "index 7", "size 5");
  CHECK(sum(one_hot(labels, 8)).item() == 2);

  // To the thread that made the mistake, or to any if that has ended.
  one_hot(labels, 5);
  std::jthread([&] { CHECK_NOTHROW(synchronize(gpu)); }).join();
  CHECK_FAILS(synchronize(gpu), "size 5");
  std::jthread([&] { one_hot(labels, 4); }).join();
  CHECK_FAILS(synchronize(gpu), "size 4");
}

TEST_CASE("a batch has the same pixels from the device and through pinned memory as on the CPU") {
  const data::DatasetPtr images = data::byte_images(
      to(pattern({21, 3, 6, 7}, 0, 0, 256), DType::uint8), label_pattern({21}, 1, 10),
      {.crop_padding = 2, .flip = true, .mean = {0.5, 0.4, 0.3}, .std = {0.2, 0.3, 0.25}});
  data::LoaderOptions options{.batch_size = 8, .shuffle = true, .num_workers = 2, .seed = 5};
  const data::LoaderPtr on_cpu = data::loader(images, options);
  for (const auto& [keeps, pins] :
       {std::pair(true, true), {true, false}, {false, true}, {false, false}}) {
    options.keep_on_device = keeps;
    options.pin_memory = pins;
    const data::LoaderPtr loader = data::loader(images, options);
    std::vector<Batch> batches;
    for (const int64_t epoch : {0, 1}) {
      for (const Batch& batch : loader->epoch(epoch, gpu)) batches.push_back(batch);
    }
    REQUIRE(batches.size() == 6);
    for (int64_t i = 0; i < 6; ++i) {
      const Batch expected = on_cpu->batch(i / 3, i % 3);
      CHECK((batches[i].inputs.device() == gpu &&
             batches[i].inputs.is_contiguous(Layout::channels_last)));
      CHECK(batches[i].inputs.to_vector() == expected.inputs.to_vector());
      CHECK(batches[i].targets.to_vector() == expected.targets.to_vector());
    }
  }
}

TEST_CASE("a graph renews its random draws and its copies from the host") {
  const Tensor input = zeros({3, 100}, {.device = gpu});
  const Tensor from_host = zeros({100});
  Tensor output;
  const auto work = [&] {
    output = sum(
        dropout(input, 0.5, true) + to(from_host, gpu) + randint(9, {100}, {DType::int64, gpu}), 0);
  };
  const auto three_rounds = [&](const std::function<void()>& run) {
    seed_all(1);
    std::vector<Tensor> outputs;
    for (int round = 1; round <= 3; ++round) {
      fill_(input, round);
      fill_(from_host, round * 100);
      run();
      outputs.push_back(clone(output));
    }
    return stack(outputs);
  };
  const Tensor eager = three_rounds(work);
  Graph graph(gpu, work);
  empty_cache(gpu);  // The graph's own memory is not the cache's to give.
  CHECK(relative_error(three_rounds([&] { graph.replay(); }), eager) == 0);
}

TEST_CASE("what cannot be captured is an error that leaves the GPU usable") {
  const Tensor x = ones({3}, {.device = gpu});
  CHECK_FAILS(Graph(gpu, [&] { sum(x).item(); }), "reading a tensor", "cannot be captured");
  CHECK_FAILS(Graph(gpu, [&] { synchronize(gpu); }), "waiting", "cannot be captured");
  CHECK_FAILS(Graph(gpu, [&] { Graph(gpu, [] {}); }), "inside another");
  CHECK_FAILS(Graph(gpu, [&] { to(randn({1}), gpu); }), "random draw on the host");
  const data::LoaderPtr loader = data::loader(data::tensors(ones({2, 2})), {.pin_memory = false});
  CHECK_FAILS(Graph(gpu, [&] { loader->batch(0, 0, {}, gpu); }), "loader", "cannot be captured");
  Tensor y = clone(x);
  CHECK_FAILS(Graph(gpu, [&] { y = y + 1; }), "drops a tensor", "in place");
  y = clone(x);
  Graph graph(gpu, [&] { y += 1; });
  y = {};
  CHECK_FAILS(graph.replay(), "freed or moved");
  const optim::OptimizerPtr optimizer = optim::sgd({x});
  CHECK_FAILS(Graph(gpu, [&] { optimizer->step(); }), "first step", "run the step once before");
  CHECK(sum(x).item() == 3);
}

TEST_CASE("another thread works on while a graph is captured") {
  const Tensor x = ones({3}, {.device = gpu});
  const Tensor y = ones({3}, {.device = gpu});
  Graph graph(gpu, [&] {
    x += 1;
    std::jthread([&] {
      empty_cache(gpu);
      CHECK(sum(y * 5).item() == 15);
    }).join();
  });
  CHECK(sum(x).item() == 3);
  graph.replay();
  graph.replay();
  CHECK(sum(x).item() == 9);
}

}  // namespace stretto::testing
