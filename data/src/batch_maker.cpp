#include "batch_maker.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "core/token_batch.h"
#include "core/yielding.h"
#include "stretto/core/kernels/batching.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto::data {
namespace {

Layout layout_for(const Shape& shape) {
  return shape.size() == 4 ? Layout::channels_last : Layout::contiguous;
}

/// As they are stored, so that a batch needs each shard of a stream only once.
std::vector<int64_t> rows_in_reading_order(const std::vector<int64_t>& samples,
                                           int64_t dataset_size) {
  std::vector<int64_t> rows(samples.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, {}, [&](int64_t row) { return samples[row] % dataset_size; });
  return rows;
}

}  // namespace

BatchMaker::BatchMaker(const Dataset& dataset, const LoaderOptions& options, Device device)
    : dataset_(dataset),
      device_(device),
      pins_(options.pin_memory && !device.is_cpu() && !options.collate),
      collate_(options.collate) {
  const auto* images = dynamic_cast<const ByteImages*>(&dataset);
  if (images == nullptr || !options.keep_on_device || device.is_cpu() || collate_) return;
  resident_ = images->copy_to(device);
  if (!resident_)
    inform("the dataset is too large to keep on {}, so each batch is sent there", device);
}

Tensor BatchMaker::new_host_tensor(const Shape& shape, DType dtype) const {
  if (!pins_) return Tensor::on_host(shape, dtype, layout_for(shape));
  return {backend_for(device_).allocate_pinned(shape.numel() * size_of(dtype), device_), dtype,
          shape, strides_for(shape, layout_for(shape))};
}

/// Copies one sample's tensor into its row of `stacked`, which the first to come allocates.
void BatchMaker::place_row(std::string_view part, int64_t sample, const Tensor& value, int64_t row,
                           int64_t rows, bool is_first, Tensor& stacked) const {
  if (is_first && value.defined()) {
    Shape shape = value.shape();
    shape.insert(0, rows);
    stacked = new_host_tensor(shape, value.dtype());
  }
  require(value.defined() == stacked.defined(),
          "loader: only some samples have {}; sample {} differs", part, sample);
  if (!value.defined()) return;
  const Tensor destination = views::select(stacked, 0, row);
  if (value.shape() != destination.shape() || value.dtype() != destination.dtype()) {
    fail("loader: the {} of {} is {} {}, but others in its batch are {} {}{}", part,
         dataset_.name_of(sample), value.dtype(), value.shape(), destination.dtype(),
         destination.shape(), value.dim() == 3 ? "; images of several sizes need a crop_size" : "");
  }
  host_copy(fetch_to_host(value), destination);
}

Batch BatchMaker::collate(const std::vector<int64_t>& samples, uint64_t seed, int64_t epoch) const {
  std::vector<Sample> gathered(samples.size());
  for (const int64_t row : rows_in_reading_order(samples, dataset_.size())) {
    yield_point();
    SampleRandom own(seed, epoch, samples[row]);
    gathered[row] = dataset_.get(samples[row] % dataset_.size(), own);
  }
  Batch batch = collate_(std::move(gathered));
  if (batch.custom_size == 0) batch.custom_size = std::ssize(samples);
  return batch;
}

Batch BatchMaker::prepare(const std::vector<int64_t>& samples, uint64_t seed, int64_t epoch) const {
  if (collate_) return collate(samples, seed, epoch);
  const int64_t rows = std::ssize(samples);
  Batch batch;
  if (resident_) batch.inputs = new_host_tensor({rows, kernels::pick_columns}, DType::int64);
  const std::vector<int64_t> order = rows_in_reading_order(samples, dataset_.size());
  for (const int64_t row : order) {
    yield_point();
    SampleRandom own(seed, epoch, samples[row]);
    const int64_t index = samples[row] % dataset_.size();
    if (resident_) {
      static_cast<const ByteImages&>(dataset_).pick(
          index, own, batch.inputs.mutable_data<int64_t>() + row * kernels::pick_columns);
      continue;
    }
    Sample sample = dataset_.get(index, own);
    require(!sample.custom.has_value(),
            "loader: sample {} has a custom part, which needs the option collate", index);
    require(sample.input.defined(), "loader: sample {} has no input", index);
    place_row("input", index, sample.input, row, rows, row == order.front(), batch.inputs);
    place_row("target", index, sample.target, row, rows, row == order.front(), batch.targets);
    for (const auto& [name, value] : sample.extras) batch.extras.try_emplace(name);
    for (auto& [name, stacked] : batch.extras) {
      place_row(name, index, sample.extras[name], row, rows, row == order.front(), stacked);
    }
  }
  return batch;
}

Tensor BatchMaker::send(const Tensor& x) const {
  Tensor result = empty(x.shape(), {x.dtype(), device_, layout_for(x.shape())});
  if (pins_) {
    backend_for(device_).upload(result.mutable_raw_data(), x.storage(), current_stream(device_));
  } else {
    transfer(x, result);
  }
  return result;
}

Batch BatchMaker::deliver(const Batch& prepared) const {
  if (device_.is_cpu()) return prepared;
  if (resident_ && prepared.inputs.defined()) return resident_->assemble(send(prepared.inputs));
  const bool is_text = has_token_inputs(prepared);
  return prepared.map([&](const Tensor& x) { return is_text ? with_mirror(send(x), x) : send(x); });
}

}  // namespace stretto::data
