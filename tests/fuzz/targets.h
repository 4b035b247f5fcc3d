#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stretto::testing {

struct FuzzTarget {
  /// Returns whether the input was accepted. A refusal must be a stretto::Error; anything else that
  /// it throws is a fault.
  std::function<bool(const std::string& input)> run;
  /// Each is accepted.
  std::function<std::vector<std::string>()> seeds;
};

/// The parsers that are our own.
const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace stretto::testing
