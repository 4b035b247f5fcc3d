#include "stretto/algorithms/colout.h"

#include <algorithm>

#include "batch_parts.h"
#include "data/pixels.h"
#include "draws.h"

namespace stretto::algorithms {
namespace {

int64_t count_kept(int64_t size, double dropped) {
  return std::max<int64_t>(static_cast<int64_t>((1 - dropped) * static_cast<double>(size)), 1);
}

std::vector<int64_t> draw_kept(Generator& random, int64_t size, double dropped) {
  std::vector<int64_t> kept = random.permutation(size);
  kept.resize(count_kept(size, dropped));
  std::ranges::sort(kept);
  return kept;
}

/// Loaders' threads launch no kernels, so this stands in for `index_select`.
Tensor keep_lines(const Tensor& image, int dim, const std::vector<int64_t>& kept) {
  const int64_t count = std::ssize(kept);
  Tensor result = data::new_image(
      image.size(0), {dim == 1 ? count : image.size(1), dim == 2 ? count : image.size(2)},
      image.dtype());
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && kept[end] == kept[end - 1] + 1) ++end;
    host_copy(views::narrow(image, dim, kept[first], end - first),
              views::narrow(result, dim, first, end - first));
  }
  return result;
}

ColOutOptions checked_colout(const ColOutOptions& options) {
  require<UsageError>(options.batch || options.resize_target != ResizeTarget::yes,
                      "colout: resize_target needs batch: true");
  return checked("colout", options);
}

class ColOut : public Algorithm {
 public:
  explicit ColOut(const ColOutOptions& options) : options_(checked_colout(options)) {}

  bool uses(Event event) const override {
    return options_.batch && event == Event::after_dataloader;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    state.batch = colout_batch(state.batch, options_);
  }

  data::DatasetPtr adapt(const data::DatasetPtr& dataset) const override {
    if (options_.batch) return dataset;
    const auto transform = [options = options_](const Tensor& image, Generator& random) {
      return colout_image(image, random, options);
    };
    const data::DatasetPtr on_bytes = data::transformed_as_bytes(dataset, transform);
    return on_bytes ? on_bytes : data::transformed(dataset, {transform});
  }

 private:
  ColOutOptions options_;
};

}  // namespace

std::vector<std::string> enum_names(ResizeTarget /*any*/) { return {"auto", "true", "false"}; }

std::vector<Option> ColOutOptions::describe() {
  return {{"p_row", p_row, "The share of the rows to drop", {.range = Range::below_one()}},
          {"p_col", p_col, "The share of the columns to drop", {.range = Range::below_one()}},
          {"batch", batch,
           "Choose once for each batch, on the device; if not, for each image in the loader"},
          {"resize_target", resize_target,
           "With batch, cut the targets too; auto does if they have the images' size"}};
}

Batch colout_batch(const Batch& batch, const ColOutOptions& options) {
  checked("colout_batch", options);
  const Size2d size = checked_image_size("colout_batch", batch.inputs);
  const bool has_masks = are_masks(batch.targets, size);
  require<UsageError>(has_masks || options.resize_target != ResizeTarget::yes,
                      "colout_batch: resize_target needs targets of the images' size, {}", size);
  const auto kept = [&](int64_t length, double dropped) {
    return uploaded_indices(batch.inputs.device(), count_kept(length, dropped),
                            [=] { return draw_kept(default_generator(), length, dropped); });
  };
  const Tensor rows = kept(size.height, options.p_row);
  const Tensor columns = kept(size.width, options.p_col);
  const auto thinned = [&](const Tensor& x) {
    return index_select(index_select(x, -2, rows), -1, columns);
  };
  Batch result = batch;
  result.inputs = thinned(batch.inputs);
  if (has_masks && options.resize_target != ResizeTarget::no)
    result.targets = thinned(batch.targets);
  return result;
}

Tensor colout_image(const Tensor& image, Generator& random, const ColOutOptions& options) {
  checked("colout_image", options);
  data::check_image("colout_image", image);
  const Tensor rows = keep_lines(image, 1, draw_kept(random, image.size(1), options.p_row));
  return keep_lines(rows, 2, draw_kept(random, image.size(2), options.p_col));
}

AlgorithmPtr colout(const ColOutOptions& options) { return std::make_shared<ColOut>(options); }

}  // namespace stretto::algorithms
