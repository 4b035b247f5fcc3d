#include "stretto/data/loader.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>

#include "batch_maker.h"
#include "core/check.h"
#include "core/stopwatch.h"
#include "io/cancellation.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"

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

/// For any dataset. It is shuffled by the first thread that needs it.
class PlainOrder : public SampleOrder {
 public:
  PlainOrder(const OrderOptions& options, int64_t size) : options_(options), size_(size) {}

  std::vector<int64_t> samples(int64_t first, int64_t count) const override {
    std::vector<int64_t> samples(count);
    std::iota(samples.begin(), samples.end(), first);
    if (!options_.shuffle) return samples;
    std::call_once(shuffled_, [&] {
      order_ = Generator(options_.seed).fork(order_stream).fork(options_.epoch).permutation(size_);
    });
    for (int64_t& sample : samples) sample = order_[sample];
    return samples;
  }

 private:
  OrderOptions options_;
  int64_t size_;
  mutable std::once_flag shuffled_;
  mutable std::vector<int64_t> order_;
};

int64_t global_batch_size(const LoaderOptions& options) {
  return options.batch_size * options.share.value_or(RankShare()).world_size;
}

}  // namespace

class Loader::Workers {
 public:
  Workers(DatasetPtr dataset, const LoaderOptions& options, Device device)
      : dataset_(std::move(dataset)), options_(options), maker_(*dataset_, options, device) {}

  Device device() const { return maker_.device(); }

  /// Nothing, if the timeout passes.
  std::optional<Batch> take(const Position& position, int64_t epoch_length) {
    const int64_t size = global_batch_size(options_);
    order_for(position)->read_ahead(position.index * size,
                                    (1 + options_.num_workers * options_.prefetch_factor) * size);
    if (options_.num_workers == 0) return maker_.deliver(task_for(position)());
    start_threads();
    if (!expected_.empty() && expected_.front().position != position) discard_queue();
    if (expected_.empty()) enqueue(position);
    while (std::ssize(expected_) <= options_.num_workers * options_.prefetch_factor) {
      const Position next = expected_.back().position.next(epoch_length);
      if (!options_.persistent_workers && next.epoch != position.epoch) break;
      enqueue(next);
    }
    std::future<Batch> batch = std::move(expected_.front().batch);
    expected_.pop_front();
    if (!arrives_in_time(batch)) return std::nullopt;
    const Batch prepared = batch.get();
    if (expected_.empty()) threads_.clear();
    return maker_.deliver(prepared);
  }

 private:
  struct Expected {
    Position position;
    std::future<Batch> batch;
  };

  void start_threads() try {
    while (std::ssize(threads_) < options_.num_workers) {
      threads_.emplace_back([this, count = num_threads()](const std::stop_token& stop) {
        const ThreadLimit limit(count);
        worker_stop = stop;
        work(stop);
      });
    }
  } catch (const std::system_error& error) {
    const size_t started = std::exchange(threads_, {}).size();
    fail("loader: only {} of {} worker threads could be started ({}); lower num_workers", started,
         options_.num_workers, error.what());
  }

  /// A caller that has been asked to stop gives up after a second.
  bool arrives_in_time(const std::future<Batch>& batch) const {
    const double limit = options_.timeout > 0 ? options_.timeout : INFINITY;
    for (const Stopwatch waited; waited.seconds() < limit;) {
      const std::chrono::duration<double> slice(std::min(1.0, limit - waited.seconds()));
      if (batch.wait_for(slice) != std::future_status::timeout) return true;
      throw_if_cancelled();
    }
    return false;
  }

  /// The last two are kept, as the workers may be in the epoch after the caller's.
  std::shared_ptr<const SampleOrder> order_for(const Position& position) {
    const Position start{position.seed, position.epoch, 0};
    for (const auto& [known, order] : orders_) {
      if (known == start) return order;
    }
    const OrderOptions wanted{position.seed, position.epoch, options_.shuffle};
    std::shared_ptr<const SampleOrder> order = dataset_->order(wanted);
    if (order == nullptr) order = std::make_shared<PlainOrder>(wanted, dataset_->epoch_size());
    std::erase_if(orders_, [&](const auto& kept) { return kept.first.next(1) != start; });
    return orders_.emplace_back(start, order).second;
  }

  std::function<Batch()> task_for(const Position& position) {
    return [this, position, order = order_for(position)] {
      const int64_t size = global_batch_size(options_);
      const int64_t first = position.index * size;
      const int64_t count = std::min(size, dataset_->epoch_size() - first);
      // Dealing rows in turn would keep step with an order that takes turns among its shards.
      const auto [rank, world_size] = options_.share.value_or(RankShare());
      const int64_t begin = ceil_div(count * rank, world_size);
      const int64_t end = ceil_div(count * (rank + 1), world_size);
      if (begin == end) return Batch();
      return maker_.prepare(order->samples(first + begin, end - begin), position.seed,
                            position.epoch);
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
  std::vector<std::pair<Position, std::shared_ptr<const SampleOrder>>> orders_;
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
  const auto [rank, world_size] = options.share.value_or(RankShare());
  require<UsageError>(rank >= 0 && rank < world_size && world_size <= 1 << 20,
                      "loader: there is no rank {} among {}", rank, world_size);
  require<UsageError>(size() > 0, "loader: {} samples make no batch of {}{}",
                      dataset_->epoch_size(), global_batch_size(options),
                      options.drop_last ? " with drop_last" : "");
  dataset_->order({.shuffle = options.shuffle});  // A dataset that cannot give it says so now.
}

Loader::~Loader() = default;

int64_t Loader::size() const {
  const int64_t batch_size = global_batch_size(options_);
  return options_.drop_last ? dataset_->epoch_size() / batch_size
                            : ceil_div(dataset_->epoch_size(), batch_size);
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
