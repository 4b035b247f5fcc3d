#include "class_names.h"

#include "core/check.h"
#include "core/text.h"
#include "nn/saved_weights.h"
#include "tasks/classes.h"

namespace stretto {

void take_training_classes(State& state) {
  state.train_dataloader =
      tasks::adopt_training_classes(*state.model, state.train_dataloader, state.class_names);
  nn::record_classes(state.class_names, state.model->metadata());
  for (Evaluator& evaluator : state.evaluators) match_classes(state, evaluator);
}

void match_classes(const State& state, Evaluator& evaluator) {
  const std::string owner = evaluator.label == "eval"
                                ? "the validation data"
                                : fmt::format("the evaluator {}", in_quotes(evaluator.label));
  evaluator.dataloader = tasks::with_known_classes(
      *state.model, evaluator.dataloader, owner,
      {state.train_dataloader ? "the training data" : "the weights", state.class_names});
}

void check_resumed_classes(const State& state, const std::vector<std::string>& saved) {
  if (!saved.empty() && !state.class_names.empty() && saved != state.class_names)
    tasks::refuse_classes({"the checkpoint", saved}, {"the training data", state.class_names});
}

}  // namespace stretto
