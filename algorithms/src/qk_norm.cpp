#include "stretto/algorithms/qk_norm.h"

#include "model_surgery.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class HeadNorm : public nn::Module {
 public:
  HeadNorm() { allow_capture(); }
  Tensor forward(const Tensor& x) override { return rms_norm(x, {}, 1e-6); }
};

class QkNorm : public Algorithm {
 public:
  explicit QkNorm(QkNormOptions options) : options_(std::move(options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    apply_qk_norm(*state.model, options_);
  }

 private:
  QkNormOptions options_;
};

}  // namespace

std::vector<Option> QkNormOptions::describe() {
  return {{"layers", layers, "How the names of the places for the norms end"}};
}

void apply_qk_norm(const nn::Module& model, const QkNormOptions& options) {
  replace_functions<HeadNorm>("qk_norm", model, options.layers);
  record_surgery(model, "QkNorm", QkNormOptions(options).describe());
}

AlgorithmPtr qk_norm(const QkNormOptions& options) { return std::make_shared<QkNorm>(options); }

}  // namespace stretto::algorithms
