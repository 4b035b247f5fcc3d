#pragma once

#include <map>
#include <string>

// A split holds out the samples with the least digests. If data that has grown were split by its
// share again, a sample that was trained on could be held out. So a run records where it cut.
namespace stretto::data {

struct HeldOutLimits {
  /// The least digest that was trained on, in hexadecimal, for each share and class.
  using Digests = std::map<std::string, std::string>;

  Digests given{};  ///< An earlier run's, which the splits keep to.
  Digests found{};
};

/// While it lives, these are the limits of every split that its thread makes.
class HeldOutScope {
 public:
  explicit HeldOutScope(HeldOutLimits& limits);
  HeldOutScope(const HeldOutScope&) = delete;
  HeldOutScope& operator=(const HeldOutScope&) = delete;
  ~HeldOutScope();

 private:
  HeldOutLimits* previous_;
};

}  // namespace stretto::data
