#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "stretto/trainer/state.h"

// The records of TensorBoard's event files: protocol buffers, each framed with its length and
// checksums.
namespace stretto::event_file {

std::string first_record();
std::string scalars_record(int64_t step, const MetricValues& values);
std::string text_record(int64_t step, const std::string& tag, const std::string& markdown);

}  // namespace stretto::event_file
