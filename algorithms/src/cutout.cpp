#include "stretto/algorithms/cutout.h"

#include <algorithm>

#include "batch_parts.h"
#include "draws.h"

namespace stretto::algorithms {
namespace {

class CutOut : public Algorithm {
 public:
  explicit CutOut(const CutOutOptions& options) : options_(checked("cutout", options)) {}

  bool uses(Event event) const override { return event == Event::after_dataloader; }
  std::vector<Option> describe() override { return options_.describe(); }
  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    state.batch = cutout_batch(state.batch, options_);
  }

 private:
  CutOutOptions options_;
};

}  // namespace

std::vector<Option> CutOutOptions::describe() {
  return {{"num_holes",
           num_holes,
           "Squares in each image",
           {.range = Range::between(0, 1e4), .aliases = {"n_holes"}}},
          {"length",
           length,
           "The side of each square, as a share of the image's shorter one; above 1, in pixels",
           {.range = Range::between(0, 1e6)}},
          {"uniform_sampling", uniform_sampling, "Cover the edges as often as the middle"}};
}

Batch cutout_batch(const Batch& batch, const CutOutOptions& options) {
  checked("cutout_batch", options);
  const Size2d size = checked_image_size("cutout_batch", batch.inputs);
  const auto unit = static_cast<double>(options.length > 1 ? 1 : std::min(size.height, size.width));
  const auto side = static_cast<int64_t>(options.length * unit);
  const Tensor holes = uploaded_mask(batch.inputs.device(), size, [size, side, options] {
    std::vector<Rectangle> boxes(options.num_holes);
    for (Rectangle& box : boxes)
      box = draw_box(default_generator(), size, side, options.uniform_sampling);
    return boxes;
  });
  Batch result = batch;
  result.inputs = where(holes, 0, batch.inputs);
  return result;
}

AlgorithmPtr cutout(const CutOutOptions& options) { return std::make_shared<CutOut>(options); }

}  // namespace stretto::algorithms
