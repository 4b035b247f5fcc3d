#include <map>

#include "commands/bench_subject.h"
#include "core/kernels/counting.h"
#include "gpu/gpu.h"
#include "stretto/emulator/emulator.h"
#include "stretto/runtime/devices.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("what --count counts is what the emulator is asked to launch") {
  using recipes::commands::BenchStepOptions;
  using recipes::commands::BenchSubject;
  for (const BenchStepOptions& options :
       {BenchStepOptions{.model = "resnet_20", .batch_size = 2, .image_size = 8},
        BenchStepOptions{
            .model = "mnist_classifier", .batch_size = 3, .flags = {.precision = "amp_fp16"}},
        BenchStepOptions{
            .model = "bert_tiny", .batch_size = 2, .seq_length = 8, .padding = 0.25}}) {
    INFO(options.model);
    LaunchCounter counter;
    BenchSubject counted(options, recipes::builtin_registry(), {counting_gpu, options.flags},
                         false);
    BenchSubject emulated(options, recipes::builtin_registry(), {gpu, options.flags}, false);
    for (int step = 0; step < 2; ++step) {
      counter.launches.clear();
      counted.step();
    }
    std::map<std::string, int64_t> launches;
    int64_t library_bytes = 0;
    for (const CountedLaunch& launch : counter.launches) {
      ++launches[launch.library.empty() ? launch.kernel : launch.library];
      library_bytes += launch.library.empty() ? 0 : launch.bytes;
    }
    emulated.step();
    emulator::take_activity();
    emulated.step();
    synchronize(gpu);
    const emulator::Activity activity = emulator::take_activity();
    CHECK(activity.kernel_launches == std::ssize(counter.launches));
    for (const auto& [name, count] : activity.launches_by_name)
      CHECK_MESSAGE(launches[name] == count, name);
    CHECK(static_cast<double>(library_bytes) ==
          doctest::Approx(activity.library_bytes).epsilon(0.01));
  }
}

}  // namespace stretto::testing
