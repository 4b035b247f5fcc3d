#include "trainer/peak_flops.h"

#include <algorithm>
#include <cmath>

#include "core/kernels/peak.h"
#include "core/stopwatch.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

template <class Work>
double least_seconds_of(Device device, const Work& work) {
  double least = INFINITY;
  for (int round = 0; round < 5; ++round) {
    synchronize(device);
    const Stopwatch stopwatch;
    work();
    synchronize(device);
    least = std::min(least, stopwatch.seconds());
  }
  return least;
}

}  // namespace

double measure_peak_flops(Device device, DType dtype) {
  const MultiplyAdds loop{int64_t{1} << 31, empty({}, {.device = device})};
  if (can_launch(device, loop)) {
    const double seconds = least_seconds_of(device, [&] { launch(device, loop); });
    return 2 * loop.total.item() / seconds;
  }
  // Values that vary, as they cost power; but no random ones, which would change the caller's.
  constexpr int64_t side = 4096;
  const Tensor square = sin(arange(side * side, TensorOptions{DType::float32, device}))
                            .to(dtype)
                            .reshape({side, side});
  return 2 * std::pow(side, 3) / least_seconds_of(device, [&] { matmul(square, square); });
}

}  // namespace stretto
