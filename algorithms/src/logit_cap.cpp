#include "stretto/algorithms/logit_cap.h"

#include "core/check.h"
#include "nn/decoder_of.h"

namespace stretto::algorithms {
namespace {

class LogitCap : public Algorithm {
 public:
  explicit LogitCap(const LogitCapOptions& options) : options_(checked("logit_cap", options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    const std::shared_ptr<nn::Decoder> decoder = nn::decoder_of(state.model);
    require<UsageError>(
        decoder != nullptr,
        "logit_cap: the model is no nn::Decoder; linear_cross_entropy takes a cap for any other");
    decoder->cap_logits(options_.cap);
  }

 private:
  LogitCapOptions options_;
};

}  // namespace

std::vector<Option> LogitCapOptions::describe() {
  return {{"cap", cap, "The logits become cap * tanh(logits / cap)", {Range::above(0)}}};
}

AlgorithmPtr logit_cap(const LogitCapOptions& options) {
  return std::make_shared<LogitCap>(options);
}

}  // namespace stretto::algorithms
