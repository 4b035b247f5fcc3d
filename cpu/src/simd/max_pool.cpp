#include <algorithm>
#include <limits>
#include <vector>

#include "families.h"
#include "range.h"
#include "simd/streaming.h"
#include "stretto/core/kernels/spatial.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

using Indices = LanesOf<int32_t>;

/// The inputs under output `i` along an axis. Without dilation there is always one.
HWY_INLINE Range inputs_of(int64_t i, const kernels::PoolWindow& window, int64_t Size2d::* axis,
                           int64_t inputs) {
  const int64_t first = i * window.stride.*axis - window.padding.*axis;
  return {std::max<int64_t>(first, 0), std::min(first + window.size.*axis, inputs)};
}

/// `rows` are numbered through all the images of the output.
void pool_rows(const kernels::MaxPool2d& k, Range rows) {
  const int64_t channels = k.input.size(1);
  const Size2d inputs(k.input.size(2), k.input.size(3));
  const Size2d outputs(k.output.size(2), k.output.size(3));
  auto* output = k.output.mutable_data<float>() + rows.begin * outputs.width * channels;
  auto* indices = k.indices.mutable_data<int32_t>() + rows.begin * outputs.width * channels;
  const bool streams = are_pixels_streamed(k.output) && k.indices.offset() == 0;
  const auto* input = k.input.data<float>();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* image = input + row / outputs.height * inputs.height * inputs.width * channels;
    const Range down = inputs_of(row % outputs.height, k.window, &Size2d::height, inputs.height);
    ReadAhead ahead = rows_ahead(input, k.input.shape(), row, k.output.size(0) * outputs.height,
                                 k.window.size.height, outputs.width);
    for (int64_t column = 0; column < outputs.width; ++column) {
      ahead.step();
      const Range across = inputs_of(column, k.window, &Size2d::width, inputs.width);
      for (int64_t c = 0; c < channels; c += lanes) {
        const int64_t count = std::min(lanes, channels - c);
        Vec best = splat(-std::numeric_limits<float>::infinity());
        auto where =
            hn::Set(Indices(), static_cast<int32_t>(down.begin * inputs.width + across.begin));
        for (int64_t y = down.begin; y < down.end; ++y) {
          for (int64_t pixel = y * inputs.width + across.begin;
               pixel < y * inputs.width + across.end; ++pixel) {
            const Vec x = load(image + pixel * channels + c, count);
            const auto wins = hn::Or(hn::Gt(x, best), hn::IsNaN(x));
            best = hn::IfThenElse(wins, x, best);
            where = hn::IfThenElse(hn::RebindMask(Indices(), wins),
                                   hn::Set(Indices(), static_cast<int32_t>(pixel)), where);
          }
        }
        store(best, output, count, streams);
        streams ? hn::Stream(where, Indices(), indices) : store(where, indices, count);
        output += count;
        indices += count;
      }
    }
  }
}

/// The outputs whose windows hold input `i`.
HWY_INLINE Range outputs_of(int64_t i, const kernels::PoolWindow& window, int64_t Size2d::* axis,
                            int64_t outputs) {
  const int64_t padded = i + window.padding.*axis;
  const int64_t stride = window.stride.*axis;
  return {ceil_div(std::max<int64_t>(padded - window.size.*axis + 1, 0), stride),
          std::min(padded / stride + 1, outputs)};
}

/// Each pixel gathers from the windows that chose it, so it is written once, and by one thread.
void unpool_rows(const kernels::MaxPool2dBackward& k, Range rows) {
  const int64_t channels = k.grad_input.size(1);
  const Size2d inputs(k.grad_input.size(2), k.grad_input.size(3));
  const Size2d outputs(k.grad_output.size(2), k.grad_output.size(3));
  const auto* grad_output = k.grad_output.data<float>();
  const auto* indices = k.indices.data<int32_t>();
  auto* grad_input = k.grad_input.mutable_data<float>() + rows.begin * inputs.width * channels;
  const bool streams = are_pixels_streamed(k.grad_input);
  std::vector<Range> columns(inputs.width);
  for (int64_t column = 0; column < inputs.width; ++column)
    columns[column] = outputs_of(column, k.window, &Size2d::width, outputs.width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t image = row / inputs.height;
    const Range down = outputs_of(row % inputs.height, k.window, &Size2d::height, outputs.height);
    for (int64_t column = 0; column < inputs.width; ++column) {
      const Range across = columns[column];
      const auto here =
          hn::Set(Indices(), static_cast<int32_t>(row % inputs.height * inputs.width + column));
      for (int64_t c = 0; c < channels; c += lanes) {
        const int64_t count = std::min(lanes, channels - c);
        Vec total = zero();
        for (int64_t y = down.begin; y < down.end; ++y) {
          for (int64_t x = across.begin; x < across.end; ++x) {
            const int64_t at = ((image * outputs.height + y) * outputs.width + x) * channels + c;
            const auto chose = hn::RebindMask(Floats(), hn::Eq(load(indices + at, count), here));
            total = hn::Add(total, hn::IfThenElseZero(chose, load(grad_output + at, count)));
          }
        }
        store(total, grad_input, count, streams);
        grad_input += count;
      }
    }
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

using namespace kernels;

HWY_EXPORT(pool_rows);
HWY_EXPORT(unpool_rows);

bool suits_pooling(const PoolWindow& window, const Tensor& images) {
  return images.dtype() == DType::float32 && window.dilation == 1;
}

template <class Work>
void for_rows_of(const Tensor& images, const Work& work) {
  parallel_ranges(images.size(0) * images.size(2), images.size(1) * images.size(3),
                  [&](int64_t begin, int64_t end) { work(Range{begin, end}); });
}

}  // namespace

void add_max_pool(Table& table) {
  table.add<MaxPool2d>({
      .name = "simd",
      .claims = [](const MaxPool2d& k) { return suits_pooling(k.window, k.input); },
      .run =
          [](const MaxPool2d& k, Stream) {
            for_rows_of(k.output, [&](Range rows) { HWY_DYNAMIC_DISPATCH(pool_rows)(k, rows); });
          },
  });
  table.add<MaxPool2dBackward>({
      .name = "simd",
      .claims = [](const MaxPool2dBackward& k) { return suits_pooling(k.window, k.grad_input); },
      .run =
          [](const MaxPool2dBackward& k, Stream) {
            for_rows_of(k.grad_input,
                        [&](Range rows) { HWY_DYNAMIC_DISPATCH(unpool_rows)(k, rows); });
          },
  });
}

}  // namespace stretto::cpu::simd
#endif
