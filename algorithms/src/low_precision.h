#pragma once

#include <array>
#include <string>

#include "core/check.h"
#include "stretto/algorithms/apply_at.h"
#include "stretto/trainer/callback.h"

namespace stretto::algorithms {

/// What the methods that keep a norm in 16 bits share. `Options` has an `apply_at`.
template <class Options>
class LowPrecisionMethod : public Algorithm {
 public:
  LowPrecisionMethod(std::string key, int64_t (*surgery)(const nn::Module&), const Options& options)
      : key_(std::move(key)), surgery_(surgery), options_(checked(key_, options)) {}

  bool uses(Event event) const override {
    return event == std::array{Event::init, Event::before_load, Event::after_load}.at(
                        static_cast<size_t>(options_.apply_at));
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    if (!narrow_type(state.precision))
      return warn("{} does nothing with the precision {}; it needs amp", key_,
                  to_string(state.precision));
    logger.log_hyperparameters({{key_ + "/num_layers", std::to_string(surgery_(*state.model))}});
  }

 private:
  std::string key_;
  int64_t (*surgery_)(const nn::Module&);
  Options options_;
};

}  // namespace stretto::algorithms
