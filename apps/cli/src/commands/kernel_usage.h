#pragma once

#include "commands/json_line.h"
#include "core/check.h"
#include "stretto/runtime/launch.h"

namespace stretto::recipes::commands {

/// Tells how often each custom kernel was chosen, in a message and in a command's result.
inline void report_kernel_usage(Device device, Json& result) {
  for (const auto& [name, kernel, chosen, launches] :
       backend_for(device).kernels().custom_usage()) {
    send_message(chosen > 0 ? Severity::info : Severity::warning,
                 fmt::format("{} was chosen for {} of the {} launches of {}", name, chosen,
                             launches, kernel));
    result[fmt::format("kernels/{}/{}", kernel, name)] = chosen;
  }
  const kernels::Table* others = kernel_table(device.is_cpu() ? DeviceType::gpu : DeviceType::cpu);
  for (const kernels::Usage& usage :
       others != nullptr ? others->custom_usage() : std::vector<kernels::Usage>()) {
    if (usage.chosen == 0 &&
        !result.contains(fmt::format("kernels/{}/{}", usage.kernel, usage.name)))
      warn("{} was never chosen: it is not for {}", usage.name, device);
  }
}

}  // namespace stretto::recipes::commands
