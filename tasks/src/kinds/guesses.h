#pragma once

#include <string>
#include <vector>

#include "stretto/tasks/task.h"

namespace stretto::tasks {

/// The likeliest of `names` under `key`, with its "index" and "probability", and then the "top"
/// few. `logits` are [names].
Prediction best_guesses(const Tensor& logits, const std::string& key,
                        const std::vector<std::string>& names, const PredictionContext& context);

/// Classes without a name are numbered, and ImageNet's synsets become words.
std::vector<std::string> readable_names(std::vector<std::string> names, int64_t outputs);
/// To six digits, since more would only be noise in what is printed.
double rounded_share(double share);
/// Throws an Error that names the input.
void require_finite(const Tensor& outputs, const PredictionContext& context);

}  // namespace stretto::tasks
