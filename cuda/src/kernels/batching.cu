#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/images.cuh"
#include "stretto/core/kernels/batching.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

constexpr int64_t byte_values = 256;

STRETTO_KERNEL void assemble_kernel(Images batch, const uint8_t* pixels, const int64_t* labels,
                                    const float* levels, const int64_t* picks, float* inputs,
                                    int64_t* targets, bool reflect) {
  for (int64_t at = thread_number(); at < batch.count(); at += thread_count()) {
    const auto [n, i, j, channel] = batch.place_of(at);
    const int64_t* pick = picks + n * pick_columns;
    Place from{pick[pick_sample], pick[pick_top] + i,
               pick[pick_left] + (pick[pick_flip] != 0 ? batch.width() - 1 - j : j), channel};
    if (reflect) {
      from.row = reflected(from.row, batch.height());
      from.column = reflected(from.column, batch.width());
    }
    const uint8_t byte = batch.contains(from.row, from.column) ? pixels[batch.offset_of(from)] : 0;
    inputs[at] = levels[channel * byte_values + byte];
    if (i + j + channel == 0) targets[n] = labels[from.image];
  }
}

void assemble_images(const AssembleImages& k, Stream stream) {
  launch(k, assemble_kernel, blocks_for(k.inputs.numel(), stream), stream, Images(k.inputs),
         in<uint8_t>(k.pixels), in<int64_t>(k.labels), in<float>(k.levels), in<int64_t>(k.picks),
         out<float>(k.inputs), out<int64_t>(k.targets), k.reflect);
}

}  // namespace

void add_batching(Table& table) { add(table, assemble_images); }

}  // namespace stretto::cuda
