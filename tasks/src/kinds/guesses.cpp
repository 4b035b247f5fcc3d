#include "kinds/guesses.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/vision.h"

namespace stretto::tasks {

std::vector<std::string> readable_names(std::vector<std::string> names, int64_t outputs) {
  if (names.size() == 1000 && names[0] == "n01440764") names = data::imagenet_classes();
  while (std::ssize(names) < outputs) names.push_back(std::to_string(names.size()));
  return names;
}

double rounded_share(double share) {
  return parse_number(fmt::format("{:.6g}", share)).value_or(0);
}

void require_finite(const Tensor& outputs, const PredictionContext& context) {
  require(all(isfinite(outputs)).item<bool>(), "the model's outputs for {} are not finite",
          on_one_line(context.input));
}

Prediction best_guesses(const Tensor& logits, const std::string& key,
                        const std::vector<std::string>& names, const PredictionContext& context) {
  require<UsageError>(context.top >= 1, "top must be at least 1, not {}", context.top);
  require_finite(logits, context);
  const Ordered best =
      topk(softmax(to(logits, DType::float64), 0), std::min(context.top, logits.numel()));
  const std::vector<int64_t> indices = best.indices.to_vector<int64_t>();
  const std::vector<double> probabilities = best.values.to_vector<double>();
  std::vector<Prediction> guesses(indices.size());
  for (size_t rank = 0; rank < guesses.size(); ++rank) {
    guesses[rank].set(key, names.at(indices[rank])).set("index", indices[rank]);
    guesses[rank].set("probability", rounded_share(probabilities[rank]));
  }
  return Prediction(guesses.at(0)).set("top", guesses);
}

}  // namespace stretto::tasks
