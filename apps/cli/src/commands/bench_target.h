#pragma once

#include <string>

#include "commands/commands.h"
#include "core/check.h"
#include "recipes/device_choice.h"

namespace stretto::recipes::commands {

/// What a benchmark's --device and --precision come to.
struct BenchTarget {
  explicit BenchTarget(const BenchFlags& flags)
      : BenchTarget(chosen_device(parse<DeviceChoice>(
                        "device", flags.device == "cuda" ? "gpu" : flags.device)),
                    flags) {}
  BenchTarget(Device chosen, const BenchFlags& flags)
      : device(chosen),
        precision(resolve_precision(flags.precision.empty()
                                        ? default_precision(device)
                                        : parse<Precision>("precision", flags.precision),
                                    device)) {}

  /// That of the activations.
  DType dtype() const { return narrow_type(precision).value_or(DType::float32); }

  Device device;
  Precision precision;

 private:
  template <class Choice>
  static Choice parse(const std::string& name, const std::string& text) try {
    Choice choice{};
    Option(name, choice, "").set({text});
    return choice;
  } catch (const UsageError& error) {
    fail<UsageError>("--{}: {}", name, error.what());
  }
};

}  // namespace stretto::recipes::commands
