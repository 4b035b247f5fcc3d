// These use the public headers alone, as tests/package also builds them under ThreadSanitizer.

#include <doctest/doctest.h>

#include <atomic>
#include <future>
#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "stretto/runtime/launch.h"
#include "stretto/stretto.h"

namespace stretto::testing {
namespace {

nn::ModelPtr seeded_resnet(uint64_t seed) {
  seed_all(seed);
  return nn::resnet_cifar({.depth = 8, .num_classes = 10});
}

TrainerOptions busy_run(int64_t seed) {
  const nn::ModelPtr model = seeded_resnet(seed);
  const auto images = data::synthetic({.total_dataset_size = 32, .data_shape = {3, 16, 16}});
  return {.model = model,
          .train_dataloader =
              data::loader(images, {.batch_size = 8, .shuffle = true, .num_workers = 2}),
          .eval_dataloader = data::loader(images, {.batch_size = 16}),
          .max_duration = "2ep",
          .algorithms = {algorithms::blurpool(), algorithms::mixup(), algorithms::cutout()},
          .loggers = {in_memory_logger()},
          .device = Device::cpu(),
          .seed = seed};
}

std::vector<float> trained_weights(int64_t seed) {
  Trainer trainer(busy_run(seed));
  trainer.fit();
  std::vector<Tensor> parts;
  for (const auto& [name, value] : trainer.state().model->state_dict())
    parts.push_back(flatten(to(value, DType::float32)));
  return concatenate(parts).to_vector();
}

/// The results of `work(0)` to `work(count - 1)`, which start together on threads of their own.
template <class Work>
auto all_at_once(int count, const Work& work) {
  std::latch start(count);
  std::vector<std::future<decltype(work(0))>> futures;
  futures.reserve(count);
  for (int i = 0; i < count; ++i) {
    futures.push_back(std::async(std::launch::async, [&, i] {
      start.arrive_and_wait();
      return work(i);
    }));
  }
  std::vector<decltype(work(0))> results;
  results.reserve(count);
  for (auto& future : futures) results.push_back(future.get());
  return results;
}

}  // namespace

TEST_CASE("two trainers in two threads give the bits that they give alone") {
  const std::vector<std::vector<float>> together = all_at_once(2, trained_weights);
  CHECK((together[0] == trained_weights(0)));
  CHECK((together[1] == trained_weights(1)));
  CHECK((together[0] != together[1]));
}

TEST_CASE("eight threads that call one predictor get what each would get alone") {
  const auto predictor = [] {
    return Predictor({.model = seeded_resnet(0),
                      .algorithms = {algorithms::blurpool()},
                      .device = Device::cpu()});
  };
  std::vector<Tensor> inputs;
  inputs.reserve(8);
  for (int64_t i = 0; i < 8; ++i) inputs.push_back(randn({1 + i % 3, 3, 12 + i, 16}));
  const Predictor shared = predictor();
  const auto together = all_at_once(8, [&](int i) {
    std::set<std::vector<float>> distinct;
    for (int repeat = 0; repeat < 5; ++repeat) {
      distinct.insert(shared(inputs[i]).to_vector());
      if (i == repeat) empty_cache();
    }
    return distinct;
  });
  const Predictor alone = predictor();
  for (int i = 0; i < 8; ++i) CHECK((together[i] == std::set{alone(inputs[i]).to_vector()}));
}

TEST_CASE("a call sees the old weights or the new, never a mixture") {
  const std::array weights{seeded_resnet(1)->state_dict(), seeded_resnet(2)->state_dict()};
  Predictor predictor({.model = seeded_resnet(0), .device = Device::cpu()});
  const Tensor image = randn({1, 3, 8, 8});
  std::set<std::vector<float>> possible;
  for (const StateDict& each : weights) {
    predictor.set_weights(each);
    possible.insert(predictor(image).to_vector());
  }
  REQUIRE(possible.size() == 2);

  std::atomic<bool> is_done = false;
  std::atomic<int> calls = 0;
  const auto mixtures = all_at_once(5, [&](int thread) {
    for (int i = 0; thread == 0 && (i < 20 || calls < 40); ++i)
      predictor.set_weights(weights.at(i % 2));
    if (thread == 0) is_done = true;
    int count = 0;
    for (; !is_done; ++calls) count += possible.contains(predictor(image).to_vector()) ? 0 : 1;
    return count;
  });
  CHECK((mixtures == std::vector<int>(5, 0)));
}

TEST_CASE("another thread can stop a fit, which then goes on to the same weights") {
  std::stop_source stop;
  TrainerOptions options = busy_run(3);
  options.callbacks = {on_event(Event::batch_end, [&](State& state, Logger&) {
    if (state.timestamp.batch == 3) std::thread([&] { stop.request_stop(); }).join();
  })};
  Trainer trainer(options);
  std::thread([&] { trainer.fit({.stop_token = stop.get_token()}); }).join();
  CHECK((trainer.state().status == FitStatus::paused));
  CHECK(trainer.state().timestamp.batch == 3);

  trainer.fit();
  Trainer unbroken(busy_run(3));
  unbroken.fit();
  CHECK(trainer.state().eval_metric("CrossEntropy") ==
        unbroken.state().eval_metric("CrossEntropy"));
}

TEST_CASE("a thread limit holds for its thread and that thread's loader workers, and no other") {
  const auto threads_used = [] {
    std::mutex mutex;
    std::set<std::thread::id> used;
    parallel_for(64, 1 << 20, [&](int64_t, int64_t) {
      const std::scoped_lock lock(mutex);
      used.insert(std::this_thread::get_id());
    });
    return static_cast<int>(used.size());
  };
  const int usual = num_threads();
  set_num_threads(4);
  {
    const ThreadLimit limit(2);
    const ThreadLimit wider(3);
    CHECK(threads_used() == 2);
    CHECK(std::async(std::launch::async, threads_used).get() == 4);
    const auto counting = data::transformed(
        data::tensors(zeros({1})),
        {[&](const Tensor&, data::SampleRandom&) { return full({}, threads_used()); }});
    CHECK(data::loader(counting, {})->batch(0, 0).inputs.item() == 2);
  }
  CHECK(threads_used() == 4);
  set_num_threads(usual);
  CHECK_THROWS_AS(ThreadLimit(0), UsageError);
}

}  // namespace stretto::testing
