#include "loop/auto_microbatching.h"

#include <algorithm>

#include "batches.h"
#include "core/check.h"
#include "core/collectives.h"
#include "ranks/memory_vote.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/factories.h"

namespace stretto {

StepResult AutoMicrobatching::run(const std::function<StepResult()>& attempt) {
  watch_for_thrashing();
  const Batch batch = state_.batch;
  const Generator generator = default_generator();
  const Tensor buffers = buffers_.block_of(*state_.model, state_.device);
  if (buffers.defined()) {
    if (!copy_of_buffers_.defined() || copy_of_buffers_.shape() != buffers.shape())
      copy_of_buffers_ = empty_like(buffers);
    transfer(buffers, copy_of_buffers_);
  }
  while (true) {
    try {
      return try_on_all_ranks(attempt);
    } catch (const OutOfMemory& error) {
      state_.batch = batch;
      if (present_size() == 1)
        fail<OutOfMemory>("even a microbatch of one sample does not fit: {}", error.what());
    }
    state_.set_outputs({});
    state_.loss = {};
    state_.optimizer->zero_grad();
    halve("memory ran out");
    if (buffers.defined()) transfer(copy_of_buffers_, buffers);
    buffers_.write_back();
    default_generator() = generator;
  }
}

StepResult AutoMicrobatching::try_on_all_ranks(const std::function<StepResult()>& attempt) const {
  auto* vote = dynamic_cast<MemoryVote*>(state_.communicator.get());
  if (vote == nullptr) return attempt();
  StepResult result;
  vote->run([&] { result = attempt(); });
  return result;
}

int64_t AutoMicrobatching::present_size() const {
  const int64_t samples = samples_in(state_.batch, state_.train_data_spec);
  return std::min(state_.device_train_microbatch_size.value_or(INT64_MAX),
                  reduced(*state_.communicator, samples, ReduceBy::max));
}

void AutoMicrobatching::halve(std::string_view reason) {
  const int64_t size = std::max<int64_t>(present_size() / 2, 1);
  inform("{} at batch {}, so microbatches now have {} samples", reason, state_.timestamp.batch,
         size);
  state_.device_train_microbatch_size = size;
  release_();
  empty_cache(state_.device);
  retries_seen_ = -1;
  thrashing_batches_ = 0;
}

// A step that fits only by emptying the allocator's cache is slower than two smaller ones.
void AutoMicrobatching::watch_for_thrashing() {
  const int64_t retries = memory_stats(state_.device).allocation_retries;
  thrashing_batches_ = retries_seen_ >= 0 && retries > retries_seen_ ? thrashing_batches_ + 1 : 0;
  retries_seen_ = retries;
  if (on_any_rank(*state_.communicator, thrashing_batches_ >= 2) && present_size() > 1)
    halve("memory was scarce twice in a row");
}

}  // namespace stretto
