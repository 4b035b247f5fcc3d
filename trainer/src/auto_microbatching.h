#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "training_step.h"

namespace stretto {

/// A copy of a model's buffers, such as batch norms' statistics, at the cost of one launch: they
/// are moved into one block for that.
class BufferBackup {
 public:
  void take(const nn::Module& model, Device device);
  void restore() const;

 private:
  void pack(Device device);

  std::vector<std::shared_ptr<Storage>> storages_;
  Tensor block_;
  Tensor copy_of_block_;
};

/// Halves the state's microbatch size until a step fits in memory.
class AutoMicrobatching {
 public:
  /// `release` frees whatever else was sized for larger microbatches.
  AutoMicrobatching(State& state, std::function<void()> release)
      : state_(state), release_(std::move(release)) {}

  /// A failed attempt leaves no trace in the batch, the model's buffers or the random state.
  StepResult run(const std::function<StepResult()>& attempt);

 private:
  int64_t present_size() const;
  void halve(std::string_view reason);
  void watch_for_thrashing();

  State& state_;
  std::function<void()> release_;
  BufferBackup buffers_;
  int64_t retries_seen_ = -1;
  int thrashing_batches_ = 0;
};

}  // namespace stretto
