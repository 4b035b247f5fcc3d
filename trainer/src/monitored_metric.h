#pragma once

#include <string>

#include "stretto/trainer/state.h"

namespace stretto {

OptionRules comparison_rules();

/// A metric that something watches.
class MonitoredMetric {
 public:
  /// `name` may start with "<label>/" or "metrics/<label>/". Without that or `label`, it is the
  /// first evaluator's. Throws a UsageError, for `owner`, if the run will not have it.
  MonitoredMetric(std::string_view owner, const State& state, std::string name, std::string label,
                  Comparison comparison);

  const std::string& label() const { return label_; }
  bool is_of_training() const { return label_ == "train"; }
  /// "<label>/<name>"
  std::string key() const { return label_ + "/" + name_; }

  double value(const State& state) const;
  /// By more than `margin`. NaN is never better.
  bool is_better(double value, double than, double margin = 0) const {
    return lower_is_better_ ? value < than - margin : value > than + margin;
  }

 private:
  std::string name_;
  std::string label_;
  bool lower_is_better_ = false;
};

}  // namespace stretto
