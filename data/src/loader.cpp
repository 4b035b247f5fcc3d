#include "stretto/data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "support/check.h"
#include "support/host_copy.h"
#include "support/views.h"

namespace stretto::data {
namespace {

// The labels of the two families of random streams.
constexpr uint64_t order_stream = 1;
constexpr uint64_t sample_stream = 2;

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

/// Copies one sample's tensor into its row of `stacked`, which the first row allocates.
void place_row(std::string_view part, int64_t sample, const Tensor& value, int64_t row,
               int64_t rows, Tensor& stacked) {
  if (row == 0 && value.defined()) {
    Shape shape = value.shape();
    shape.insert(0, rows);
    stacked = Tensor::on_host(shape, value.dtype(),
                              shape.size() == 4 ? Layout::channels_last : Layout::contiguous);
  }
  require(value.defined() == stacked.defined(),
          "loader: only some samples have {}; sample {} differs", part, sample);
  if (!value.defined()) return;
  const Tensor destination = views::select(stacked, 0, row);
  require(value.shape() == destination.shape() && value.dtype() == destination.dtype(),
          "loader: the {} of sample {} is {} {}, but others in its batch are {} {}", part, sample,
          value.dtype(), value.shape(), destination.dtype(), destination.shape());
  host_copy(fetch_to_host(value), destination);
}

Batch make_batch(const Dataset& dataset, int64_t batch_size, const Position& position,
                 EpochOrder* order) {
  const int64_t first = position.index * batch_size;
  const int64_t rows = std::min(batch_size, dataset.size() - first);
  const Generator epoch_random = Generator(position.seed).fork(sample_stream).fork(position.epoch);
  Batch batch;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t index = order != nullptr ? (*order)[first + row] : first + row;
    Generator random = epoch_random.fork(index);
    Sample sample = dataset.get(index, random);
    require(sample.input.defined(), "loader: sample {} has no input", index);
    place_row("input", index, sample.input, row, rows, batch.inputs);
    place_row("target", index, sample.target, row, rows, batch.targets);
    for (const auto& [name, value] : sample.extras) batch.extras.try_emplace(name);
    for (auto& [name, stacked] : batch.extras) {
      place_row(name, index, sample.extras[name], row, rows, stacked);
    }
  }
  return batch;
}

}  // namespace

class Loader::Workers {
 public:
  Workers(const Dataset& dataset, const LoaderOptions& options)
      : dataset_(dataset), options_(options) {
    for (int64_t i = 0; i < options.num_workers; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  Batch take(const Position& position, int64_t epoch_length) {
    if (threads_.empty()) return task_for(position)();
    if (!expected_.empty() && expected_.front().position != position) discard_queue();
    if (expected_.empty()) enqueue(position);
    while (std::ssize(expected_) <= options_.num_workers * options_.prefetch_factor) {
      enqueue(expected_.back().position.next(epoch_length));
    }
    std::future<Batch> batch = std::move(expected_.front().batch);
    expected_.pop_front();
    return batch.get();
  }

 private:
  struct Expected {
    Position position;
    std::future<Batch> batch;
  };

  std::function<Batch()> task_for(const Position& position) {
    if (options_.shuffle && !(order_ && order_->serves(position))) {
      order_ = std::make_shared<EpochOrder>(position, dataset_.size());
    }
    return [this, position, order = order_] {
      return make_batch(dataset_, options_.batch_size, position, order.get());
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

  const Dataset& dataset_;
  const LoaderOptions& options_;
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

Batch Loader::batch(int64_t epoch, int64_t index, std::optional<int64_t> epoch_length) {
  require(epoch >= 0 && index >= 0 && index < size(),
          "loader: there is no batch {} of epoch {}; an epoch has {}", index, epoch, size());
  if (!workers_) workers_ = std::make_unique<Workers>(*dataset_, options_);
  const uint64_t seed = options_.seed ? *options_.seed : default_generator().seed();
  return workers_->take({seed, epoch, index}, std::min(size(), epoch_length.value_or(size())));
}

Loader::Epoch Loader::epoch(int64_t epoch) { return {*this, epoch}; }

LoaderPtr loader(DatasetPtr dataset, const LoaderOptions& options) {
  return std::make_shared<Loader>(std::move(dataset), options);
}

}  // namespace stretto::data
