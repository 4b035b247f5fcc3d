#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stretto/tasks/inference_method.h"
#include "tasks/options.h"

// Weights record the surgery that they were trained with, so that loading can repeat it.
namespace stretto::tasks {

using Methods = std::vector<InferenceMethodPtr>;

/// Says how to make the method called `name`, with its saved options, when weights require it.
void register_method(const std::string& name,
                     std::function<InferenceMethodPtr(const OptionValues&)> make);

/// In the order in which they were applied.
std::vector<SavedComponent> recorded_surgeries(const nn::Metadata& metadata);
/// Adds to the model's metadata. Each takes the place of any earlier one of its name.
void record_surgeries(const nn::Module& model, const std::vector<SavedComponent>& surgeries);
/// The same, for those of `methods` that the weights depend on.
void record_surgeries(const nn::Module& model, const Methods& methods);

/// Makes the methods that `saved` records, in their order, unless they are `listed`, `excluded` or
/// already applied to the model. It warns if the listed ones differ. `source` is for messages.
Methods missing_surgeries(const nn::Metadata& saved, const nn::Module& model, const Methods& listed,
                          const std::vector<std::string>& excluded, const std::string& source);
/// Applies each for the stages before loading, and adds it to `methods`.
void apply_surgeries(const Methods& missing, ModelSetup& setup, Methods& methods);

}  // namespace stretto::tasks
