// Checks the kernel of cuda_kernel.cu in the emulator. It is an ordinary program, for any debugger.

#include <stretto/emulator/emulator.h>
#include <stretto/kernels/check.h>
#include <stretto/kernels/plugin.h>

#include <iostream>

using namespace stretto;

// NOLINTNEXTLINE(misc-use-internal-linkage): it is in cuda_kernel.cu.
void add_row_softmax(kernels::Plugin& plugin);

int main() try {
  const kernels::Plugin plugin(add_row_softmax);
  bool passed = true;
  // A missing barrier may show in only one order.
  for (const auto order : {emulator::ThreadOrder::ascending, emulator::ThreadOrder::reversed}) {
    const emulator::MachineScope machine({.order = order});
    for (const kernels::Verdict& verdict : kernels::check_plugins({.device = Device::gpu()})) {
      std::cout << to_string(verdict) << '\n';
      passed = passed && verdict.passed();
    }
  }
  return passed && emulator::take_violations().empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
