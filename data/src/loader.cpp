#include "stretto/data/loader.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "batch_maker.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"
#include "support/check.h"

namespace stretto::data {
namespace {

constexpr uint64_t order_stream = 1;  // SampleRandom has the next labels.

struct Position {
  uint64_t seed = 0;
  int64_t epoch = 0;
  int64_t index = 0;

  Position next(int64_t epoch_length) const {
    return index + 1 < epoch_length ? Position{seed, epoch, index + 1}
                                    : Position{seed, epoch + 1, 0};
  }
  friend bool operator==(const Position&, const Position&) = default;
};

/// The samples of one epoch, shuffled by the first thread that needs them.
class EpochOrder {
 public:
  EpochOrder(const Position& position, int64_t size)
      : seed_(position.seed), epoch_(position.epoch), size_(size) {}

  bool serves(const Position& position) const {
    return position.seed == seed_ && position.epoch == epoch_;
  }

  int64_t operator[](int64_t place) {
    std::call_once(shuffled_, [&] {
      order_ = Generator(seed_).fork(order_stream).fork(epoch_).permutation(size_);
    });
    return order_[place];
  }

 private:
  uint64_t seed_;
  int64_t epoch_;
  int64_t size_;
  std::once_flag shuffled_;
  std::vector<int64_t> order_;
};

Batch prepare_batch(const BatchMaker& maker, int64_t dataset_size, int64_t batch_size,
                    const Position& position, EpochOrder* order) {
  const int64_t first = position.index * batch_size;
  std::vector<int64_t> samples(std::min(batch_size, dataset_size - first));
  for (int64_t row = 0; row < std::ssize(samples); ++row) {
    samples[row] = order != nullptr ? (*order)[first + row] : first + row;
  }
  return maker.prepare(samples, position.seed, position.epoch);
}

}  // namespace

class Loader::Workers {
 public:
  Workers(DatasetPtr dataset, const LoaderOptions& options, Device device)
      : dataset_(std::move(dataset)), options_(options), maker_(*dataset_, options, device) {}

  Device device() const { return maker_.device(); }

  /// Nothing, if the timeout passes.
  std::optional<Batch> take(const Position& position, int64_t epoch_length) {
    if (options_.num_workers == 0) return maker_.deliver(task_for(position)());
    while (std::ssize(threads_) < options_.num_workers) {
      threads_.emplace_back([this, count = num_threads()](const std::stop_token& stop) {
        const ThreadLimit limit(count);
        work(stop);
      });
    }
    if (!expected_.empty() && expected_.front().position != position) discard_queue();
    if (expected_.empty()) enqueue(position);
    while (std::ssize(expected_) <= options_.num_workers * options_.prefetch_factor) {
      const Position next = expected_.back().position.next(epoch_length);
      if (!options_.persistent_workers && next.epoch != position.epoch) break;
      enqueue(next);
    }
    std::future<Batch> batch = std::move(expected_.front().batch);
    expected_.pop_front();
    if (options_.timeout > 0 && batch.wait_for(std::chrono::duration<double>(options_.timeout)) ==
                                    std::future_status::timeout) {
      return std::nullopt;
    }
    const Batch prepared = batch.get();
    if (expected_.empty()) threads_.clear();
    return maker_.deliver(prepared);
  }

 private:
  struct Expected {
    Position position;
    std::future<Batch> batch;
  };

  std::function<Batch()> task_for(const Position& position) {
    if (options_.shuffle && !(order_ && order_->serves(position))) {
      order_ = std::make_shared<EpochOrder>(position, dataset_->size());
    }
    return [this, position, order = order_] {
      return prepare_batch(maker_, dataset_->size(), options_.batch_size, position, order.get());
    };
  }

  void enqueue(const Position& position) {
    std::packaged_task<Batch()> task(task_for(position));
    expected_.push_back({position, task.get_future()});
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(task));
    work_arrived_.notify_one();
  }

  void discard_queue() {
    expected_.clear();
    const std::scoped_lock lock(mutex_);
    queue_.clear();
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (work_arrived_.wait(lock, stop, [&] { return !queue_.empty(); }) &&
           !stop.stop_requested()) {
      std::packaged_task<Batch()> task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  DatasetPtr dataset_;
  LoaderOptions options_;
  BatchMaker maker_;
  std::shared_ptr<EpochOrder> order_;
  std::deque<Expected> expected_;
  std::mutex mutex_;
  std::condition_variable_any work_arrived_;
  std::deque<std::packaged_task<Batch()>> queue_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined first.
};

std::vector<Option> LoaderOptions::describe() {
  return {
      {"batch_size", batch_size, "Samples in a batch", {.range = Range::between(1, 1e9)}},
      {"shuffle", shuffle, "Use a new order in each epoch"},
      {"drop_last", drop_last, "Leave out a short last batch"},
      {"num_workers",
       num_workers,
       "Threads that prepare batches; the results do not depend on it",
       {.range = Range::between(0, 256)}},
      {"prefetch_factor",
       prefetch_factor,
       "Batches that each worker may have ready",
       {.range = Range::between(1, 256)}},
      {"pin_memory", pin_memory,
       "Stack batches for a GPU in memory that it can read while the host goes on"},
      {"keep_on_device", keep_on_device,
       "Hold a dataset of byte images on the GPU, if it takes at most a quarter of the free "
       "memory"},
      {"persistent_workers", persistent_workers,
       "Keep the workers between epochs, so that they can start on the next"},
      {"timeout",
       timeout,
       "Fail if the workers take more seconds than this over a batch; 0 for no limit",
       {.range = Range::between(0, 1e6)}},
      {"seed",
       seed,
       "For order and augmentation; the run's seed by default",
       {.range = Range::at_least(0)}},
  };
}

Loader::Loader(DatasetPtr dataset, const LoaderOptions& options)
    : dataset_(std::move(dataset)), options_(checked("loader", options)) {
  require<UsageError>(dataset_ != nullptr, "loader: the dataset is null");
  require<UsageError>(size() > 0, "loader: {} samples make no batch of {}{}", dataset_->size(),
                      options.batch_size, options.drop_last ? " with drop_last" : "");
}

Loader::~Loader() = default;

int64_t Loader::size() const {
  return options_.drop_last ? dataset_->size() / options_.batch_size
                            : ceil_div(dataset_->size(), options_.batch_size);
}

Batch Loader::batch(int64_t epoch, int64_t index, std::optional<int64_t> epoch_length,
                    Device device) {
  require(epoch >= 0 && index >= 0 && index < size(),
          "loader: there is no batch {} of epoch {}; an epoch has {}", index, epoch, size());
  require(!is_capturing(), "taking a batch from a loader cannot be captured in a graph");
  auto workers = std::ranges::find(workers_, device, &Workers::device);
  if (workers == workers_.end()) {
    workers = workers_.insert(workers, std::make_unique<Workers>(dataset_, options_, device));
  }
  const uint64_t seed = options_.seed ? *options_.seed : default_generator().seed();
  const int64_t length = std::min(size(), epoch_length.value_or(size()));
  if (std::optional<Batch> batch = (*workers)->take({seed, epoch, index}, length))
    return *std::move(batch);

  // Joining a worker that is stuck would hang the caller too.
  std::thread([stuck = std::move(*workers)]() mutable { stuck.reset(); }).detach();
  workers_.erase(workers);
  fail("loader: batch {} of epoch {} was not ready within the timeout of {} seconds", index, epoch,
       options_.timeout);
}

Loader::Epoch Loader::epoch(int64_t epoch, Device device) { return {*this, epoch, device}; }

LoaderPtr loader(DatasetPtr dataset, const LoaderOptions& options) {
  return std::make_shared<Loader>(std::move(dataset), options);
}

}  // namespace stretto::data
