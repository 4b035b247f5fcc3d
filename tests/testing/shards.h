#pragma once

#include <algorithm>

#include "stretto/data/loader.h"
#include "stretto/data/streaming.h"
#include "testing/files.h"
#include "testing/training.h"

namespace stretto::testing {

/// Shards of `each` samples: an id from `first` on, a label, and an image of noise.
inline void write_numbered(data::MDSWriterOptions options, int64_t shards, int64_t each = 10,
                           int64_t first = 0, int64_t side = 8) {
  options.columns = {{"id", "int"}, {"image", "pil"}, {"label", "int"}};
  options.size_limit = 300 + each * (3 * side * side + 39);
  data::MDSWriter writer(options);
  for (int64_t id = first; id < first + shards * each; ++id) {
    Generator random(id);
    std::vector<uint8_t> pixels(3 * side * side);
    for (uint8_t& pixel : pixels) pixel = static_cast<uint8_t>(random.bits());
    writer.write({{"id", id}, {"image", tensor(pixels, {3, side, side})}, {"label", id % 10}});
  }
  writer.finish();
}

inline data::DatasetPtr ids_of(const data::StreamingOptions& options) {
  return data::streaming_dataset(options, [](const data::MDSSample& record, data::SampleRandom&) {
    return data::Sample{record["id"].tensor()};
  });
}

inline Integers epoch_of(const data::DatasetPtr& ids, const data::LoaderOptions& options,
                         int64_t epoch = 0) {
  Integers all;
  for (const Batch& batch : data::loader(ids, options)->epoch(epoch))
    std::ranges::copy(batch.inputs.to_vector<int64_t>(), std::back_inserter(all));
  return all;
}

inline Integers in_order(Integers values) {
  std::ranges::sort(values);
  return values;
}

/// Files may come and go meanwhile.
inline int64_t bytes_below(const fs::path& directory) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
    if (!entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
  }
  int64_t total = 0;
  for (const fs::path& path : files) total += std::max<int64_t>(0, fs::file_size(path, ignored));
  return total;
}

/// With augmentation. `during` is called after each batch.
inline Doubles losses_from(const data::StreamingOptions& source,
                           const std::function<void(int64_t)>& during = {}) {
  TrainerOptions options = tiny_run("2ep");
  options.eval_dataloader = nullptr;
  options.train_dataloader =
      data::loader(data::mds_images(source, {.crop_padding = 2, .images = {.augment = true}}),
                   {.batch_size = 16, .shuffle = true, .num_workers = 2});
  options.seed = 1;
  return observe_fit(options, Event::batch_end, [&](const State& state) {
    if (during) during(state.timestamp.batch);
    return state.loss.item();
  });
}

}  // namespace stretto::testing
