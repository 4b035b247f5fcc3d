#include "stretto/algorithms/low_precision_groupnorm.h"

#include "low_precision.h"
#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

class NarrowGroupNorm : public nn::Module {
 public:
  explicit NarrowGroupNorm(const nn::ModulePtr& norm) : norm_(add_module("", norm)) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const std::optional<DType> dtype = autocast_type();
    const auto norm = exactly<nn::GroupNorm>(norm_.get());
    if (!dtype || !norm || x.dtype() == DType::float64) return norm_(x);
    const auto narrow = [narrow_type = *dtype](const Tensor& part) {
      return part.defined() ? stretto::to(part, narrow_type) : part;
    };
    const auto normalize = [&](const Tensor& input) {
      const Autocast off(std::nullopt);
      return group_norm(narrow(input), norm->options().num_groups, narrow(norm->weight()),
                        narrow(norm->bias()), norm->options().eps);
    };
    return nn::call_as(*norm, normalize, x);
  }

 private:
  nn::Child norm_;
};

class LowPrecisionGroupNorm : public LowPrecisionMethod<LowPrecisionGroupNormOptions> {
 public:
  using LowPrecisionMethod::LowPrecisionMethod;
};

}  // namespace

std::vector<std::string> enum_names(ApplyAt /*any*/) {
  return {"init", "before_load", "after_load"};
}

std::vector<Option> LowPrecisionGroupNormOptions::describe() {
  return {{"apply_at", apply_at, "The event at which the layers are changed"}};
}

int64_t apply_low_precision_groupnorm(const nn::Module& model) {
  apply_surgery<NarrowGroupNorm>(
      "low_precision_groupnorm", model, "no group norm", [](const nn::ModulePtr& layer) {
        return exactly<nn::GroupNorm>(layer) ? std::make_shared<NarrowGroupNorm>(layer) : nullptr;
      });
  return std::ssize(layers_of<NarrowGroupNorm>(model));
}

AlgorithmPtr low_precision_groupnorm(const LowPrecisionGroupNormOptions& options) {
  return std::make_shared<LowPrecisionGroupNorm>("low_precision_groupnorm",
                                                 apply_low_precision_groupnorm, options);
}

}  // namespace stretto::algorithms
