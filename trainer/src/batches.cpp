#include "batches.h"

#include <algorithm>

#include "core/check.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/streams.h"

namespace stretto {
namespace {

std::vector<int64_t> microbatch_sizes(int64_t samples, int64_t size, int64_t most) {
  int64_t count = ceil_div(samples, size);
  std::vector<int64_t> sizes(count, size);
  sizes.back() = samples - (count - 1) * size;
  if (sizes.back() > 1 || most < 2) return sizes;
  count = std::max(std::min(count, samples / 2), ceil_div(samples, most));
  sizes.assign(count, samples / count);
  for (int64_t i = 0; i < samples % count; ++i) ++sizes[i];
  return sizes;
}

}  // namespace

int64_t batches_to_use(const data::Loader& loader, int64_t subset) {
  return subset > 0 ? std::min(subset, loader.size()) : loader.size();
}

data::LoaderPtr divided(const data::LoaderPtr& loader, const Communicator& ranks) {
  if (ranks.world_size() == 1 || loader->options().share) return loader;
  data::LoaderOptions options = loader->options();
  options.share = {ranks.rank(), ranks.world_size()};
  return data::loader(loader->dataset(), options);
}

int64_t global_batch_size(const State& state) {
  return state.train_dataloader->options().batch_size * state.communicator->world_size();
}

std::optional<Batch> fetch(const State& state, data::Loader& loader, const DataSpec& spec,
                           const BatchPlace& place) {
  Batch batch;
  {
    const ProfileRange range(state.device, "dataloader");
    batch = loader.batch(place.epoch, place.index, place.epoch_length, state.device);
  }
  const bool is_empty = !batch.inputs.defined() && !batch.targets.defined() &&
                        batch.extras.empty() && !batch.custom.has_value();
  if (is_empty && loader.options().share) return std::nullopt;
  if (!spec.device_transforms) return batch;
  const ProfileRange range(state.device, "device_transforms");
  return spec.device_transforms(std::move(batch), state.device);
}

Batch fetch_stand_in(const State& state, const data::Loader& loader, const DataSpec& spec,
                     const BatchPlace& place) {
  data::LoaderOptions options = loader.options();
  options.share = {0, options.share.value_or(data::RankShare()).world_size};
  options.num_workers = 0;
  options.keep_on_device = false;
  return fetch(state, *data::loader(loader.dataset(), options), spec, place).value_or(Batch());
}

int64_t samples_in(const Batch& batch, const DataSpec& spec) {
  return spec.count_samples ? spec.count_samples(batch) : batch.size();
}

int64_t tokens_in(const Batch& batch, const DataSpec& spec) {
  return spec.count_tokens ? spec.count_tokens(batch) : count_real_tokens(batch);
}

int64_t scored_tokens_in(const Batch& batch, const DataSpec& spec) {
  if (spec.count_tokens || !has_token_targets(batch)) return tokens_in(batch, spec);
  return std::ssize(ScoredTokens(batch.targets).labels);
}

bool counts_tokens(const data::LoaderPtr& loader, const DataSpec& spec) {
  if (spec.count_tokens || !loader) return true;  // A fit may yet bring the loader.
  data::SampleRandom random(0);
  return loader->dataset()->get(0, random).extras.contains(attention_mask_key);
}

std::vector<Batch> microbatches_of(const Batch& batch, int64_t size, const DataSpec& spec,
                                   int64_t most) {
  const int64_t samples = samples_in(batch, spec);
  if (size >= samples) return {batch};
  std::vector<Batch> pieces;
  if (spec.split_batch) {
    pieces = spec.split_batch(batch, size);
  } else {
    require<UsageError>(
        !batch.custom.has_value() && batch.size() == samples,
        "a batch of your own type can be cut into microbatches only by a data spec's split_batch");
    int64_t first = 0;
    for (const int64_t length : microbatch_sizes(samples, size, most)) {
      pieces.push_back(
          batch.map([&](const Tensor& part) { return slice(part, 0, first, first + length); }));
      first += length;
    }
  }
  int64_t total = 0;
  for (const Batch& piece : pieces) total += samples_in(piece, spec);
  require<UsageError>(
      total == samples,
      "split_batch made pieces of {} samples in all from a batch of {}; set their custom_size",
      total, samples);
  return pieces;
}

}  // namespace stretto
