#include "axis_taps.h"

#include <algorithm>

#include "core/check.h"

namespace stretto::cpu {
namespace {

using kernels::AxisFilter;
using kernels::Filter;

std::vector<Tap> box(int64_t begin, int64_t end, int64_t divisor) {
  std::vector<Tap> taps;
  for (int64_t index = begin; index < end; ++index) {
    taps.push_back({index, 1.0 / static_cast<double>(divisor)});
  }
  return taps;
}

/// These may reach outside the inputs.
std::vector<Tap> taps_of_output(const AxisFilter& axis, int64_t i, int64_t inputs,
                                int64_t outputs) {
  switch (axis.filter) {
    case Filter::average: {
      const int64_t begin = i * axis.stride - axis.padding;
      const int64_t end = std::min(begin + axis.size, inputs + axis.padding);
      const int64_t inside = std::min(end, inputs) - std::max<int64_t>(begin, 0);
      return box(begin, end, axis.count_padding ? end - begin : inside);
    }
    case Filter::adaptive_average: {
      const int64_t begin = i * inputs / outputs;
      const int64_t end = ceil_div((i + 1) * inputs, outputs);
      return box(begin, end, end - begin);
    }
    case Filter::blur: {
      const int64_t centre = i * axis.stride;
      return {{centre - 1, 0.25}, {centre, 0.5}, {centre + 1, 0.25}};
    }
    case Filter::nearest: {
      // In single precision, so that ties fall as they do in PyTorch.
      const float position = static_cast<float>(i) * static_cast<float>(axis.step);
      return {{std::min(static_cast<int64_t>(position), inputs - 1), 1.0}};
    }
    case Filter::linear: {
      const double position = std::max(0.0, static_cast<double>(i) * axis.step + axis.origin);
      const auto before = static_cast<int64_t>(position);
      if (before >= inputs - 1) return {{inputs - 1, 1.0}};
      const double fraction = position - static_cast<double>(before);
      return {{before, 1 - fraction}, {before + 1, fraction}};
    }
  }
  return {};
}

AxisTaps axis_taps(const kernels::Resample& kernel, const AxisFilter& axis, int dim) {
  const int64_t inputs = (kernel.transposed ? kernel.output : kernel.input).size(dim);
  const int64_t outputs = (kernel.transposed ? kernel.input : kernel.output).size(dim);
  AxisTaps taps(kernel.output.size(dim));
  for (int64_t i = 0; i < outputs; ++i) {
    for (const Tap& tap : taps_of_output(axis, i, inputs, outputs)) {
      if (tap.index < 0 || tap.index >= inputs) continue;
      if (kernel.transposed) {
        taps[tap.index].push_back({i, tap.weight});
      } else {
        taps[i].push_back(tap);
      }
    }
  }
  return taps;
}

}  // namespace

ResampleTaps::ResampleTaps(const kernels::Resample& kernel)
    : vertical(axis_taps(kernel, kernel.vertical, 2)),
      horizontal(axis_taps(kernel, kernel.horizontal, 3)) {}

}  // namespace stretto::cpu
