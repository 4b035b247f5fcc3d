#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/precision.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// The stages of making a model ready, which are also a trainer's first three events.
enum class SetupStage : uint8_t { init, before_load, after_load };

/// A model that is being made ready. A method may change it, or put another in its place.
struct ModelSetup {
  nn::ModelPtr model{};
  Device device{};
  Precision precision{};
};

/// The part of a method that still matters once training is over. Every Algorithm is one.
class InferenceMethod {
 public:
  enum class Position : uint8_t { first, as_listed, last };

  virtual ~InferenceMethod() = default;

  virtual std::string name() const = 0;
  virtual std::vector<Option> describe() = 0;
  /// Where it goes among the others, before any reversal.
  virtual Position position() const { return Position::as_listed; }

  /// Does its surgery for a Predictor.
  virtual void set_up_model(SetupStage stage, ModelSetup& setup) = 0;
  /// Whether the weights depend on that surgery. Saved weights then record its name and options,
  /// and whatever loads them applies it again; see `register_surgery`.
  virtual bool is_required_on_load() const { return false; }
  /// For surgery that adapts frozen weights: the parameters that it has added. Weights from before
  /// need not have those, and what a trainer saves leaves out the frozen ones.
  virtual nn::Named<Tensor> adapter_parameters(const nn::Module& /*model*/) const { return {}; }
  /// What a Predictor returns in place of the model's `outputs`. Any number of threads may call it.
  virtual Tensor refine_outputs(nn::Model& /*model*/, const Batch& /*batch*/,
                                Tensor outputs) const {
    return outputs;
  }
};

using InferenceMethodPtr = std::shared_ptr<InferenceMethod>;

}  // namespace stretto::tasks

#pragma GCC visibility pop
