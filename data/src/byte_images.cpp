#include "data/byte_images.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/check.h"
#include "core/memory/views.h"
#include "images/windows.h"
#include "stretto/core/kernels/batching.h"
#include "stretto/data/transforms.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto::data {
namespace {

constexpr int64_t byte_values = 256;
constexpr double flip_probability = 0.5;

/// What `transform` makes of each byte in each channel, so that the device need repeat no rounding.
Tensor levels_of(const Transform& transform, int64_t channels) {
  std::vector<uint8_t> bytes(byte_values);
  std::iota(bytes.begin(), bytes.end(), 0);
  SampleRandom unused(0);
  return views::select(transform(views::expand(tensor(bytes), {channels, 1, byte_values}), unused),
                       1, 0);
}

/// In pieces, because what is pinned on the way stays cached.
Tensor copied(const Tensor& x, Device device, Layout layout = Layout::contiguous) {
  constexpr int64_t piece_bytes = int64_t{16} << 20;
  Tensor copy = empty(x.shape(), {x.dtype(), device, layout});
  const int64_t rows = x.size(0);
  const int64_t step = ceil_div(piece_bytes, x.numel() / rows * size_of(x.dtype()));
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    transfer(views::narrow(x, 0, first, count), views::narrow(copy, 0, first, count));
  }
  return copy;
}

}  // namespace

ByteImages::ByteImages(const Tensor& pixels, const Tensor& labels, const ByteImageOptions& options)
    : pixels_(pixels), labels_(empty(labels.shape(), {.dtype = DType::int64})), options_(options) {
  transfer(labels, labels_);
  const auto* values = labels_.data<int64_t>();
  for (int64_t i = 0; options.num_classes && i < labels_.numel(); ++i) {
    require<UsageError>(values[i] >= 0 && values[i] < *options.num_classes,
                        "byte_images: sample {} has the label {}, outside the {} classes", i,
                        values[i], *options.num_classes);
  }
  std::vector<Transform> transforms;
  if (options.crop_padding != 0) {
    transforms.push_back(
        random_crop({pixels.size(2), pixels.size(3)}, options.crop_padding, options.padding_mode));
  }
  if (options.flip)
    transforms.push_back(options.alternate_flips ? alternating_flip()
                                                 : random_horizontal_flip(flip_probability));
  transforms.push_back(normalize(options.mean, options.std));
  levels_ = levels_of(transforms.back(), pixels.size(1));
  samples_ = transformed(tensors(pixels_, labels_), transforms);
}

void ByteImages::pick(int64_t index, SampleRandom& random, int64_t* row) const {
  const int64_t padding = options_.crop_padding;
  row[kernels::pick_sample] = index;
  for (const auto column : {kernels::pick_top, kernels::pick_left}) {
    row[column] = padding > 0 ? random.below(2 * padding + 1) - padding : 0;
  }
  const bool flips =
      options_.flip &&
      (options_.alternate_flips ? is_turn_to_flip(random) : random.uniform() < flip_probability);
  row[kernels::pick_flip] = flips ? 1 : 0;
}

std::optional<ByteImages::Resident> ByteImages::copy_to(Device device) const {
  if (pixels_.numel() > memory_stats(device).free_bytes / 4) return std::nullopt;
  return Resident{copied(pixels_, device, Layout::channels_last), copied(labels_, device),
                  copied(levels_, device), options_.padding_mode == CropPadding::reflect};
}

Batch ByteImages::Resident::assemble(const Tensor& picks) const {
  const Device device = pixels.device();
  Shape shape = pixels.shape();
  shape[0] = picks.size(0);
  Batch batch{.inputs = empty(shape, {DType::float32, device, Layout::channels_last}),
              .targets = empty({shape[0]}, options_of(labels))};
  launch(device, kernels::AssembleImages{pixels, labels, levels, picks, batch.inputs, batch.targets,
                                         reflect});
  return batch;
}

DatasetPtr byte_images(const Tensor& pixels, const Tensor& labels,
                       const ByteImageOptions& options) {
  require<UsageError>(
      pixels.dtype() == DType::uint8 && pixels.dim() == 4 && pixels.numel() > 0 &&
          pixels.device().is_cpu(),
      "byte_images: needs uint8 pixels [N, C, H, W] on the host, with no size 0, not {} {} on {}",
      pixels.dtype(), pixels.shape(), pixels.device());
  require<UsageError>(!is_floating(labels.dtype()) && labels.shape() == Shape{pixels.size(0)},
                      "byte_images: {} images need as many integer labels, not {} {}",
                      pixels.size(0), labels.dtype(), labels.shape());
  require<UsageError>(options.padding_mode == CropPadding::zeros ||
                          options.crop_padding < std::min(pixels.size(2), pixels.size(3)),
                      "byte_images: images of shape {} are too small to reflect {} pixels",
                      pixels.shape(), options.crop_padding);
  return std::make_shared<ByteImages>(pixels, labels, options);
}

}  // namespace stretto::data
