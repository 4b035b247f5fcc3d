#pragma once

#include <functional>

#include "loop/gradient_step.h"
#include "loop/packed_buffers.h"

namespace stretto {

/// A batch norm needs two samples, and a loss that compares samples needs them all.
int64_t smallest_microbatch(const nn::Model& model);

/// Halves the state's microbatch size until a step fits in memory, on every rank. Where that would
/// not do, it checkpoints the model's blocks.
class AutoMicrobatching {
 public:
  /// `release` frees whatever else was sized for larger microbatches.
  AutoMicrobatching(State& state, PackedBuffers& buffers, std::function<void()> release)
      : state_(state), buffers_(buffers), release_(std::move(release)) {}

  /// A failed attempt leaves no trace in the batch, the model's buffers or the random state.
  StepResult run(const std::function<StepResult()>& attempt);

 private:
  StepResult try_on_all_ranks(const std::function<StepResult()>& attempt) const;
  int64_t present_size() const;
  bool start_checkpointing();
  void halve(std::string_view reason);
  void watch_for_thrashing();

  State& state_;
  PackedBuffers& buffers_;
  std::function<void()> release_;
  Tensor copy_of_buffers_;
  int64_t retries_seen_ = -1;
  int thrashing_batches_ = 0;
};

}  // namespace stretto
