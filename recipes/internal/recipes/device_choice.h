#pragma once

#include <string>
#include <vector>

#include "stretto/core/communicator.h"
#include "stretto/core/device.h"

namespace stretto::recipes {

enum class DeviceChoice : uint8_t { automatic, cpu, gpu };

std::vector<std::string> enum_names(DeviceChoice);

/// It may turn out not to be usable.
Device chosen_device(DeviceChoice choice, const CommunicatorPtr& ranks = nullptr);

}  // namespace stretto::recipes
