#include "stretto/algorithms/progressive_resizing.h"

#include <algorithm>
#include <cmath>

#include "batch_parts.h"
#include "core/check.h"
#include "run_clock.h"
#include "run_origin.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"

namespace stretto::algorithms {
namespace {

int64_t scaled(int64_t size, double factor) {
  return static_cast<int64_t>(static_cast<double>(size) * factor);
}

/// Takes labels [N, H, W] of any type, as well as images.
Tensor shrink(const Tensor& x, double factor) {
  if (x.dim() == 3) return squeeze(shrink(unsqueeze(x, 1), factor), 1);
  if (!is_floating(x.dtype())) return to(shrink(to(x, DType::float64), factor), x.dtype());
  return interpolate(x, {.scale_factor = factor});
}

/// `corner` is a place in images of size `reference`, which those of `x` need not have.
Tensor crop(const Tensor& x, double factor, Size2d corner, Size2d reference) {
  const int64_t top = corner.height * x.size(-2) / reference.height;
  const int64_t left = corner.width * x.size(-1) / reference.width;
  const Tensor rows = slice(x, -2, top, top + scaled(x.size(-2), factor));
  return slice(rows, -1, left, left + scaled(x.size(-1), factor));
}

class ProgressiveResizing : public Algorithm {
 public:
  explicit ProgressiveResizing(const ProgressiveResizingOptions& options)
      : options_(checked("progressive_resizing", options)) {
    require<UsageError>(options.delay_fraction + options.finetune_fraction <= 1,
                        "progressive_resizing: delay_fraction ({}) and finetune_fraction ({}) must "
                        "add up to at most 1",
                        options.delay_fraction, options.finetune_fraction);
  }

  bool uses(Event event) const override { return event == Event::after_dataloader; }
  std::vector<Option> describe() override { return options_.describe(); }
  void persist(const StateArchive& archive) override {
    if (origin_.persist(archive)) options_.whole_epochs = true;
  }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    const auto width =
        static_cast<double>(checked_image_size("progressive_resizing", state.batch.inputs).width);
    const double scale = is_finale(state) ? 1 : scale_at(share_done(state, options_.whole_epochs));

    const auto increment = static_cast<double>(options_.size_increment);
    const double rounded_width =
        std::max(1.0, std::nearbyint(width * scale / increment)) * increment;
    state.batch = resize_batch(state.batch, {scale < 1 ? rounded_width / width : 1, options_.mode,
                                             options_.resize_targets});
    logger.log_metrics(
        {{"progressive_resizing/height", static_cast<double>(state.batch.inputs.size(2))},
         {"progressive_resizing/width", static_cast<double>(state.batch.inputs.size(3))},
         {"progressive_resizing/scale_factor", scale}});
  }

 private:
  /// The last batch is at full size even if it is more than `finetune_fraction` of the run.
  bool is_finale(const State& state) const {
    return !options_.whole_epochs && options_.finetune_fraction > 0 && state.timestamp.batch > 0 &&
           state.timestamp.batch + 1 == batches_in_run(state);
  }

  double scale_at(double elapsed) const {
    if (elapsed < options_.delay_fraction) return options_.initial_scale;
    const double ramp = 1 - options_.finetune_fraction - options_.delay_fraction;
    const double grown = elapsed - options_.delay_fraction;
    return grown >= ramp ? 1
                         : options_.initial_scale + (1 - options_.initial_scale) * (grown / ramp);
  }

  ProgressiveResizingOptions options_;
  RunOrigin origin_;
};

}  // namespace

std::vector<std::string> enum_names(ResizeMode /*any*/) { return {"resize", "crop"}; }

std::vector<Option> ProgressiveResizingOptions::describe() {
  const OptionRules fraction{.range = Range::between(0, 1)};
  return {
      {"mode", mode, "How images are made smaller"},
      {"initial_scale", initial_scale, "The first size, as a share of the full one", fraction},
      {"finetune_fraction", finetune_fraction, "The last share of the run, at full size", fraction},
      {"delay_fraction", delay_fraction, "The first share of the run, before images grow",
       fraction},
      {"size_increment",
       size_increment,
       "Reduced widths are multiples of this",
       {.range = Range::at_least(1)}},
      {"resize_targets", resize_targets, "Resize the targets too, as for segmentation"},
      whole_epochs_option(whole_epochs),
  };
}

Batch resize_batch(const Batch& batch, const ResizeBatchOptions& options) {
  const Size2d size = checked_image_size("resize_batch", batch.inputs);
  require<UsageError>(
      !options.resize_targets || batch.targets.dim() == 3 || batch.targets.dim() == 4,
      "resize_batch: resize_targets needs targets [N, H, W] or [N, C, H, W]");
  const double factor = options.scale_factor;
  if (factor >= 1) return batch;

  require(factor > 0 && scaled(std::min(size.height, size.width), factor) > 0,
          "resize_batch: a scale factor of {} leaves nothing of {} images", factor, size);

  Size2d corner;
  if (options.mode == ResizeMode::crop) {
    corner.height = default_generator().below(size.height - scaled(size.height, factor));
    corner.width = default_generator().below(size.width - scaled(size.width, factor));
  }
  const auto reduce = [&](const Tensor& x) {
    return options.mode == ResizeMode::crop ? crop(x, factor, corner, size) : shrink(x, factor);
  };
  Batch resized = batch;
  resized.inputs = reduce(batch.inputs);
  if (options.resize_targets) resized.targets = reduce(batch.targets);
  return resized;
}

AlgorithmPtr progressive_resizing(const ProgressiveResizingOptions& options) {
  return std::make_shared<ProgressiveResizing>(options);
}

}  // namespace stretto::algorithms
