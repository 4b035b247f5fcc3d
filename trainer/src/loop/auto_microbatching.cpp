#include "loop/auto_microbatching.h"

#include <algorithm>

#include "batches.h"
#include "core/check.h"
#include "core/collectives.h"
#include "distributed/loading.h"
#include "guest/memory_meter.h"
#include "ranks/memory_vote.h"
#include "stretto/nn/surgery.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/factories.h"

namespace stretto {

int64_t smallest_microbatch(const nn::Model& model) {
  if (model.compares_samples()) return INT32_MAX;
  return model.named_buffers().empty() || MemoryMeter::current() == nullptr ? 1 : 2;
}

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
    bool is_cut = false;
    try {
      const MemoryMeter::Step metered;
      return try_on_all_ranks(attempt);
    } catch (const OutOfMemory& error) {
      state_.batch = batch;
      is_cut = !start_checkpointing();
      if (is_cut && present_size() <= smallest_microbatch(*state_.model))
        fail<OutOfMemory>(
            "even a microbatch of {} does not fit: {}",
            present_size() == 1 ? "one sample" : fmt::format("{} samples", present_size()),
            error.what());
    }
    state_.set_outputs({});
    state_.loss = {};
    state_.optimizer->zero_grad();
    distributed::settle(*state_.communicator);
    if (is_cut) halve("memory ran out");
    if (buffers.defined()) transfer(copy_of_buffers_, buffers);
    buffers_.write_back();
    default_generator() = generator;
  }
}

StepResult AutoMicrobatching::try_on_all_ranks(const std::function<StepResult()>& attempt) const {
  auto* vote = dynamic_cast<MemoryVote*>(distributed::without_sharding(state_.communicator).get());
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

/// Returns whether it did so now.
bool AutoMicrobatching::start_checkpointing() {
  // The statistics of fewer samples would cost a batch norm more than the time that they save.
  constexpr int64_t few_samples = 8;
  const int64_t smallest = smallest_microbatch(*state_.model);
  if (state_.activation_checkpointing ||
      present_size() > std::max(smallest, smallest > 1 ? few_samples : 1) ||
      !nn::checkpoint_blocks(*state_.model))
    return false;
  inform("memory ran out at batch {}, so activations are now checkpointed", state_.timestamp.batch);
  state_.activation_checkpointing = true;
  release_();
  return true;
}

void AutoMicrobatching::halve(std::string_view reason) {
  const int64_t size =
      std::max(present_size() / 2, std::min(present_size(), smallest_microbatch(*state_.model)));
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
