#include "auto_microbatching.h"

#include <algorithm>

#include "batches.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/factories.h"
#include "support/check.h"
#include "support/views.h"

namespace stretto {

void BufferBackup::take(const nn::Module& model, Device device) {
  std::vector<std::shared_ptr<Storage>> storages;
  for (const auto& [name, buffer] : model.named_buffers()) storages.push_back(buffer.storage());
  std::ranges::sort(storages);
  storages.erase(std::ranges::unique(storages).begin(), storages.end());
  if (storages != storages_) {
    storages_ = std::move(storages);
    pack(device);
  }
  if (block_.defined()) transfer(block_, copy_of_block_);
}

void BufferBackup::pack(Device device) {
  constexpr int64_t alignment_bytes = 256;
  int64_t total = 0;
  for (const auto& storage : storages_) total += round_up(storage->bytes(), alignment_bytes);
  block_ = zeros({total}, {DType::uint8, device});
  copy_of_block_ = empty_like(block_);
  int64_t offset = 0;
  for (const auto& storage : storages_) {
    const Tensor place = views::restride(block_, {storage->bytes()}, {1}, offset);
    transfer({storage, DType::uint8, place.shape(), {1}}, place);
    storage->relocate(place.mutable_raw_data(), [block = block_.storage()](void*) {});
    offset += round_up(storage->bytes(), alignment_bytes);
  }
}

void BufferBackup::restore() const {
  if (block_.defined()) transfer(copy_of_block_, block_);
}

StepResult AutoMicrobatching::run(const std::function<StepResult()>& attempt) {
  watch_for_thrashing();
  const Batch batch = state_.batch;
  const Generator generator = default_generator();
  buffers_.take(*state_.model, state_.device);
  while (true) {
    try {
      return attempt();
    } catch (const OutOfMemory& error) {
      state_.batch = batch;
      if (present_size() == 1)
        fail<OutOfMemory>("even a microbatch of one sample does not fit: {}", error.what());
    }
    state_.outputs = state_.loss = {};
    state_.optimizer->zero_grad();
    halve("memory ran out");
    buffers_.restore();
    default_generator() = generator;
  }
}

int64_t AutoMicrobatching::present_size() const {
  return std::min(state_.device_train_microbatch_size.value_or(INT64_MAX),
                  samples_in(state_.batch, state_.train_data_spec));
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
  if (thrashing_batches_ >= 2 && present_size() > 1) halve("memory was scarce twice in a row");
}

}  // namespace stretto
